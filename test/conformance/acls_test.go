package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func topicNeed(operation kmsg.ACLOperation, name string) need {
	return need{operation, kmsg.ACLResourceTypeTopic, name}
}

func groupNeed(operation kmsg.ACLOperation, id string) need {
	return need{operation, kmsg.ACLResourceTypeGroup, id}
}

func operationSet(operations ...kmsg.ACLOperation) (set int32) {
	for _, operation := range operations {
		set |= 1 << operation
	}
	return set
}

func TestACLsNeedAnAuthorizer(t *testing.T) {
	t.Parallel()
	const securityDisabled = 54
	c, sample := connect(t), grant("nobody", topicNeed(kmsg.ACLOperationRead, uniqueName()))
	for _, request := range []kmsg.Request{
		&kmsg.DescribeACLsRequest{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1},
		&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{sample}},
		&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filterOf(sample)}},
	} {
		wantEqual(t, kmsg.NameForKey(request.Key()), c.failures(3, request), []code{securityDisabled})
	}
}

func testListings(t *testing.T, node *guardedNode) {
	admin := connectTo(t, node.adminAddr)
	shown, hidden := admin.createTopic(1), admin.createTopic(1)
	shownGroup, hiddenGroup := admin.newGroup(), admin.newGroup()
	for _, g := range []testGroup{shownGroup, hiddenGroup} {
		g.store(shown, 1)
		g.store(hidden, 2)
	}
	c := node.userWith(t, topicNeed(kmsg.ACLOperationRead, shown.name), groupNeed(kmsg.ACLOperationRead, shownGroup.id))
	readAndDescribe := operationSet(kmsg.ACLOperationRead, kmsg.ACLOperationDescribe)

	all := call(c, 10, &kmsg.MetadataRequest{IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true})
	wantEqual(t, "brokers", len(all.Brokers), 1)
	wantEqual(t, "cluster id", all.ClusterID, call(admin, 10, &kmsg.MetadataRequest{}).ClusterID)
	wantEqual(t, "operations on the cluster", all.AuthorizedOperations, 0)
	wantEqual(t, "topic", *only(t, all.Topics).Topic, shown.name)
	wantEqual(t, "operations on the topic", all.Topics[0].AuthorizedOperations, readAndDescribe)
	wantEqual(t, "operations on the cluster", call(c, 0, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}).ClusterAuthorizedOperations, 0)

	byID := only(t, call(c, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: hidden.id}}}).Topics)
	wantCode(t, "a hidden topic's id", byID.ErrorCode, topicNeed(0, "").denial())
	wantEqual(t, "a hidden topic's name", byID.Topic, nil)
	wantEqual(t, "a hidden topic's id", c.describeTopic(hidden.name).TopicID, [16]byte{})

	page := call(c, 0, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1})
	wantEqual(t, "paged topic", *only(t, page.Topics).Topic, shown.name)
	wantEqual(t, "paged operations", page.Topics[0].AuthorizedOperations, readAndDescribe)
	wantEqual(t, "next page", page.NextCursor, nil)

	wantEqual(t, "group", only(t, call(c, 4, &kmsg.ListGroupsRequest{}).Groups).Group, shownGroup.id)
	described := only(t, call(c, 5, &kmsg.DescribeGroupsRequest{Groups: []string{shownGroup.id}, IncludeAuthorizedOperations: true}).Groups)
	wantEqual(t, "operations on the group", described.AuthorizedOperations, readAndDescribe)
	wantEqual(t, "offsets", only(t, call(c, 7, shownGroup.offsetFetchRequest(nil)).Topics).Topic, shown.name)
	wantEqual(t, "offsets", only(t, only(t, call(c, 9, shownGroup.offsetFetchRequest(nil)).Groups).Topics).Topic, shown.name)
	wantEqual(t, "offsets", only(t, only(t, call(c, 10, shownGroup.offsetFetchRequest(nil)).Groups).Topics).TopicID, shown.id)
	asked := only(t, call(c, 7, shownGroup.offsetFetchRequest([]kmsg.OffsetFetchRequestGroupTopic{offsetsOf(hidden, 0)})).Topics)
	wantEqual(t, "a hidden offset", only(t, asked.Partitions).Offset, -1)
	wantEqual(t, "transactions", len(call(c, 0, &kmsg.ListTransactionsRequest{}).TransactionStates), 0)

	overseer := node.userWith(t, need{kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeCluster, "kafka-cluster"})
	if !slices.ContainsFunc(call(overseer, 4, &kmsg.ListGroupsRequest{}).Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == hiddenGroup.id }) {
		t.Error("Describe on the cluster does not list every group")
	}
}

func testPartialDenial(t *testing.T, node *guardedNode) {
	admin := connectTo(t, node.adminAddr)
	open, shut, g := admin.createTopic(1), admin.createTopic(1), admin.newGroup()
	c := node.userWith(t, topicNeed(kmsg.ACLOperationAll, open.name), groupNeed(kmsg.ACLOperationRead, g.id))
	denied := []code{topicNeed(0, "").denial()}

	both := produceRequest(shut, 0, batchOf("no").Bytes())
	both.Topics = append(both.Topics, produceTopic(open, 0, batchOf("yes").Bytes()))
	wantEqual(t, "Produce", c.failures(13, both), denied)
	wantEqual(t, "records", [][]string{values(admin.readLog(open, 0)), values(admin.readLog(shut, 0))}, [][]string{{"yes"}, nil})

	commit := g.outsider().commitRequest(commitTopic(shut, 7), commitTopic(open, 1))
	wantEqual(t, "OffsetCommit", c.failures(9, commit), denied)
	g.wantOffsets(1)

	// Writing to some topic is enough for an idempotent producer.
	if got := c.failures(4, &kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}); slices.ContainsFunc(got, isDenial) {
		t.Errorf("InitProducerId: %v", got)
	}

	byID := &kmsg.DeleteTopicsRequest{TimeoutMillis: 10_000, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: shut.id}}}
	wantEqual(t, "the name of a hidden topic", only(t, call(c, 6, byID).Topics).Topic, nil)
	wantEqual(t, "DeleteTopics", c.failures(6, deleteTopicsRequest(shut.name, open.name)), denied)
	admin.awaitNoTopic(open.name)
	admin.awaitTopic(shut.name, 1)
}

func testCreatingTopics(t *testing.T, node *guardedNode) {
	admin, name := connectTo(t, node.adminAddr), uniqueName()
	mention := metadataRequest(name)
	mention.AllowAutoTopicCreation = true
	wantEqual(t, "without Create", node.userWith(t, topicNeed(kmsg.ACLOperationDescribe, name)).failures(12, mention), []code{topicNeed(0, "").denial()})
	wantCode(t, "the topic", admin.describeTopic(name).ErrorCode, unknownTopicOrPartition)
	node.userWith(t, topicNeed(kmsg.ACLOperationDescribe, name), topicNeed(kmsg.ACLOperationCreate, name)).failures(12, mention)
	admin.awaitTopic(name, 1)

	creator := node.userWith(t, need{kmsg.ACLOperationCreate, kmsg.ACLResourceTypeCluster, "kafka-cluster"})
	made := only(t, call(creator, 7, createTopicsRequest(newTopic(uniqueName(), 1))).Topics)
	wantCode(t, "CreateTopics", made.ErrorCode, none)
	wantCode(t, "its settings", made.ConfigErrorCode, topicNeed(0, "").denial())
	wantEqual(t, "its settings", len(made.Configs), 0)
}

func testRevocation(t *testing.T, node *guardedNode) {
	admin := connectTo(t, node.adminAddr)
	orders := admin.createTopic(1)
	right := []kmsg.CreateACLsRequestCreation{grant("", topicNeed(kmsg.ACLOperationRead, orders.name))}
	c := node.user(t, right...)
	opening := fetchRequest(from(orders, 0, 0))
	opening.SessionEpoch = 0
	next := fetchRequest()
	next.SessionID, next.SessionEpoch = call(c, 13, opening).SessionID, 1

	wantEqual(t, "DeleteAcls", admin.failures(3, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filterOf(right[0])}}), nil)
	eventually(t, "the ACL goes", func() error {
		if left := admin.describeACLs(filterOf(right[0])); len(left) > 0 {
			return fmt.Errorf("found %v", left)
		}
		return nil
	})
	admin.produce(orders, 0, batchOf("secret"))
	result := c.fetchOne(13, next)
	wantCode(t, "the next fetch", result.ErrorCode, topicNeed(0, "").denial())
	wantEqual(t, "its records", len(result.RecordBatches), 0)
}

func testMeaningOfACLs(t *testing.T, node *guardedNode) {
	const read, write, describe = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe
	admin := connectTo(t, node.adminAddr)
	name := admin.createTopic(1).name
	type entry = kmsg.CreateACLsRequestCreation
	allow := func(operation kmsg.ACLOperation, on string) entry { return grant("", topicNeed(operation, on)) }
	deny := func(a entry) entry { a.PermissionType = kmsg.ACLPermissionTypeDeny; return a }
	prefixed := func(a entry) entry { a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed; return a }
	fromHost := func(host string, a entry) entry { a.Host = host; return a }

	for what, test := range map[string]struct {
		acls []entry
		want []kmsg.ACLOperation
	}{
		"AlterConfigs implies DescribeConfigs": {[]entry{allow(kmsg.ACLOperationAlterConfigs, name)},
			[]kmsg.ACLOperation{kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationDescribeConfigs}},
		"a deny wins, and implies nothing": {[]entry{allow(read, name), deny(allow(read, "*"))}, nil},
		"a prefix":                         {[]entry{prefixed(allow(write, name[:5])), prefixed(allow(read, name+"x"))}, []kmsg.ACLOperation{write}},
		"a whole name is a prefix":         {[]entry{prefixed(allow(write, name))}, []kmsg.ACLOperation{write}},
		"a star is no prefix":              {[]entry{prefixed(allow(write, "*")), allow(read, name[:5]+"*")}, nil},
		"the wildcard":                     {[]entry{allow(read, "*"), allow(write, "*"), deny(prefixed(allow(write, name[:3])))}, []kmsg.ACLOperation{read}},
		"an address":                       {[]entry{fromHost("127.0.0.1", allow(read, name)), fromHost("127.0.0.9", allow(write, name))}, []kmsg.ACLOperation{read}},
		"a network":                        {[]entry{fromHost("127.0.0.0/8", allow(read, name)), fromHost("10.0.0.0/8", allow(write, name))}, []kmsg.ACLOperation{read}},
		"a host name is nobody":            {[]entry{fromHost("localhost", allow(read, name))}, nil},
	} {
		c := node.user(t, append(test.acls, allow(describe, name))...)
		request := metadataRequest(name)
		request.IncludeTopicAuthorizedOperations = true
		wantEqual(t, what, only(t, call(c, 12, request).Topics).AuthorizedOperations, operationSet(append(test.want, describe)...))
	}
}

func testACLFilters(t *testing.T, node *guardedNode) {
	const literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	admin, user := connectTo(t, node.adminAddr), uniqueName()
	onGroup := func(kind kmsg.ACLResourcePatternType, name string) kmsg.CreateACLsRequestCreation {
		a := grant(user, groupNeed(kmsg.ACLOperationRead, name))
		a.ResourcePatternType = kind
		return a
	}
	admin.createACLs(onGroup(literal, "abc"), onGroup(literal, "abc"), onGroup(literal, "ab"), onGroup(literal, "*"), onGroup(prefixed, "ab"), onGroup(prefixed, "abc"))
	filter := func(kind kmsg.ACLResourcePatternType, name *string) kmsg.DeleteACLsRequestFilter {
		return kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourcePatternType: kind, ResourceName: name, Principal: new("User:" + user), Operation: 1, PermissionType: 1}
	}
	count := func(kind kmsg.ACLResourcePatternType, name *string) int {
		return len(admin.describeACLs(filter(kind, name)))
	}
	wantEqual(t, "all, with no repeat", count(kmsg.ACLResourcePatternTypeAny, nil), 5)
	wantEqual(t, "any pattern of a name", count(kmsg.ACLResourcePatternTypeAny, new("abc")), 2)
	wantEqual(t, "literal", count(literal, nil), 3)
	wantEqual(t, "prefixed", count(prefixed, new("abcd")), 0)
	wantEqual(t, "all that apply to a name", count(kmsg.ACLResourcePatternTypeMatch, new("abc")), 4)

	results := call(admin, 3, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{
		filter(prefixed, nil), filter(kmsg.ACLResourcePatternTypeAny, new("ab")), filter(literal, new("none")),
	}}).Results
	wantEqual(t, "deleted", []int{len(results[0].MatchingACLs), len(results[1].MatchingACLs), len(results[2].MatchingACLs)}, []int{2, 2, 0})
	eventually(t, "the rest stay", func() error {
		if left := count(kmsg.ACLResourcePatternTypeAny, nil); left != 2 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
}

func testMalformedACLs(t *testing.T, node *guardedNode) {
	admin := connectTo(t, node.adminAddr)
	for what, spoil := range map[string]func(*kmsg.CreateACLsRequestCreation){
		"no name":                func(a *kmsg.CreateACLsRequestCreation) { a.ResourceName = "" },
		"a principal of no type": func(a *kmsg.CreateACLsRequestCreation) { a.Principal = "orders" },
		"no host":                func(a *kmsg.CreateACLsRequestCreation) { a.Host = "" },
		"a false network":        func(a *kmsg.CreateACLsRequestCreation) { a.Host = "10.0.0.0/40" },
		"another cluster":        func(a *kmsg.CreateACLsRequestCreation) { a.ResourceType = kmsg.ACLResourceTypeCluster },
	} {
		good := grant(uniqueName(), topicNeed(kmsg.ACLOperationRead, "orders"))
		bad := good
		spoil(&bad)
		results := call(admin, 3, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{bad, good}}).Results
		wantEqual(t, what, []code{code(results[0].ErrorCode), code(results[1].ErrorCode)}, []code{invalidRequest, none})
	}
}
