package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func aclsSuite() suite {
	const subject = "Small writes under 10,000 ACLs, against no authorizer"
	return suite{name: "acls", tidemarkOnly: true, rounds: 3, workloads: []workload{{
		name: "acls", ownNode: true, run: underACLs,
		figures: []figure{{subject, "% of the requests/s", higher, 0, 0}, {subject, "% of the CPU a request", lower, 0, 0}},
	}}}
}

// underACLs takes turns between two nodes, since the machine's speed drifts by more than the ACLs cost.
func underACLs(ctx context.Context, r *round) (_ []float64, err error) {
	options := nodeOptions(r.nodes[0].Kind)
	options.Settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	options.Settings["allow.everyone.if.no.acl.found"] = "true"
	guarded, err := cluster.Start(options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, guarded.Close()) }()
	if err := r.nodes[0].Restart(); err != nil {
		return nil, err
	}
	nodes := [2]*cluster.Node{r.nodes[0], guarded}
	if err := createACLs(ctx, &round{nodes: nodes[1:], topic: r.topic}); err != nil {
		return nil, err
	}

	const turns = 16
	var rate, cpu [2]float64
	for turn := range turns {
		side := (turn + turn/2) % 2 // each goes first as often as second
		part := &round{nodes: nodes[side : side+1], topic: fmt.Sprint(r.topic, "-", turn), scale: r.scale / 2}
		values, err := smallWrites(ctx, part)
		if part.closeClients(); err != nil {
			return nil, err
		}
		rate[side] += values[0]
		cpu[side] += values[1]
	}
	return []float64{100 * rate[1] / rate[0], 100 * cpu[1] / cpu[0]}, nil
}

// createACLs lets the client in by a prefix. Half of the rest are on that same prefix, and half on topics of their own.
func createACLs(ctx context.Context, r *round) error {
	defer r.closeClients()
	client, err := r.client()
	if err != nil {
		return err
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for i := range 10_000 {
		acl := kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: r.topic, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
			Principal: fmt.Sprint("User:service-", i), Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		switch {
		case i == 0:
			acl.Principal, acl.Host = "User:ANONYMOUS", "127.0.0.0/8"
		case i%2 == 1:
			acl.ResourceName, acl.ResourcePatternType = fmt.Sprint("team-", i), kmsg.ACLResourcePatternTypeLiteral+kmsg.ACLResourcePatternType(i/2%2)
		}
		request.Creations = append(request.Creations, acl)
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}
