// Package acl decides who may do what, with the meaning that Kafka's
// StandardAuthorizer gives to access control lists.
//
// It has no goroutine, clock or I/O. A decision takes a few map lookups and no
// allocation, however many ACLs there are.
package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// Operation is something that can be done to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Operations is a set, laid out as responses carry it.
type Operations int32

const everything Operations = -1

// Has reports whether the set holds operation.
func (o Operations) Has(operation Operation) bool { return o&(1<<operation) != 0 }

// Resource is one thing that ACLs protect.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Topic names a topic, whether or not it exists.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group names a consumer group.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// Transaction names a transactional id.
func Transaction(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// Cluster is the cluster as a whole, under the name that Kafka gives every cluster.
func Cluster() Resource { return Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"} }

// What an ACL says to match any resource of its type, any principal or any host.
const (
	anyName      = "*"
	anyPrincipal = "User:*"
	anyHost      = "*"
)
