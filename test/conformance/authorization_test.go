package conformance

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// guardedNode has ACLs, a listener on which everybody is a super user, and one on which users log in.
type guardedNode struct {
	adminAddr, usersAddr string
	usersTaken           int
}

const guardedUsers = 250

func startGuardedNode(t *testing.T) *guardedNode {
	t.Helper()
	var addresses [3]string
	for i := range addresses {
		address, release, err := cluster.ReservePort()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(release)
		addresses[i] = address
	}
	var users strings.Builder
	for i := range guardedUsers {
		fmt.Fprintf(&users, ` user_u%d="secret"`, i)
	}
	node, err := cluster.Prepare(nodeOptions(target.kind, map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                    "User:ANONYMOUS",
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT",
		"listeners":                      fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s,USERS://%s", addresses[0], addresses[1], addresses[2]),
		"controller.quorum.voters":       "1@" + addresses[1],
		"sasl.enabled.mechanisms":        "PLAIN",
		"offsets.topic.num.partitions":   "1",

		"transaction.state.log.num.partitions":       "1",
		"listener.name.users.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required" + users.String() + ";",
	}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(node.Stop(), node.Close()); err != nil {
			t.Error(err)
		}
	})
	node.Addr = addresses[0]
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	return &guardedNode{adminAddr: addresses[0], usersAddr: addresses[2]}
}

// user logs in as somebody new, once the broker enforces the given ACLs, which it makes that user's.
func (n *guardedNode) user(t *testing.T, acls ...kmsg.CreateACLsRequestCreation) *client {
	t.Helper()
	name := fmt.Sprint("u", n.usersTaken)
	n.usersTaken++
	for i := range acls {
		acls[i].Principal = "User:" + name
	}
	connectTo(t, n.adminAddr).createACLs(acls...)
	c := connectTo(t, n.usersAddr)
	wantCode(t, "handshake", call(c, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, none)
	wantCode(t, "login", call(c, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + name + "\x00secret")}).ErrorCode, none)
	return c
}

func (n *guardedNode) userWith(t *testing.T, needs ...need) *client {
	t.Helper()
	var acls []kmsg.CreateACLsRequestCreation
	for _, needed := range needs {
		acls = append(acls, grant("", needed))
	}
	return n.user(t, acls...)
}

// createACLs waits until the broker has them all.
func (c *client) createACLs(acls ...kmsg.CreateACLsRequestCreation) {
	c.t.Helper()
	if len(acls) == 0 {
		return
	}
	for _, result := range call(c, 3, &kmsg.CreateACLsRequest{Creations: acls}).Results {
		wantCode(c.t, "CreateAcls", result.ErrorCode, none)
	}
	for _, a := range acls {
		eventually(c.t, "the ACL arrives", func() error {
			if found := c.describeACLs(filterOf(a)); len(found) != 1 {
				return fmt.Errorf("found %v", found)
			}
			return nil
		})
	}
}

func filterOf(a kmsg.CreateACLsRequestCreation) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: a.ResourceType, ResourceName: &a.ResourceName, ResourcePatternType: a.ResourcePatternType,
		Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
	}
}

// describeACLs gives a sorted line for each ACL that matches.
func (c *client) describeACLs(f kmsg.DeleteACLsRequestFilter) (lines []string) {
	c.t.Helper()
	response := call(c, 3, &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	})
	wantCode(c.t, "DescribeAcls", response.ErrorCode, none)
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			lines = append(lines, fmt.Sprintf("%v %v %s: %v %s %v", r.ResourceType, r.ResourcePatternType, r.ResourceName, a.PermissionType, a.Principal, a.Operation))
		}
	}
	slices.Sort(lines)
	return lines
}

// failures gives the distinct error codes anywhere in the answer to a request.
func (c *client) failures(version int16, request kmsg.Request) []code {
	c.t.Helper()
	request.SetVersion(version)
	response, err := c.conn.Call(request)
	if err != nil {
		c.t.Fatalf("%s v%d: %v", kmsg.NameForKey(request.Key()), version, err)
	}
	var codes []code
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch {
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for _, item := range v.Seq2() {
				walk(item)
			}
		case v.Kind() == reflect.Struct:
			for field, value := range v.Fields() {
				if field.Name == "ErrorCode" && value.Int() != 0 {
					codes = append(codes, code(value.Int()))
				}
				walk(value)
			}
		}
	}
	walk(reflect.ValueOf(response).Elem())
	slices.Sort(codes)
	return slices.Compact(codes)
}

func TestAuthorization(t *testing.T) {
	t.Parallel()
	node := startGuardedNode(t)
	t.Run("every route", func(t *testing.T) { testEveryRoute(t, node) })
	t.Run("listings", func(t *testing.T) { testListings(t, node) })
	t.Run("part of a request", func(t *testing.T) { testPartialDenial(t, node) })
	t.Run("creating topics", func(t *testing.T) { testCreatingTopics(t, node) })
	t.Run("a session outlasts its right", func(t *testing.T) { testRevocation(t, node) })
	t.Run("meaning", func(t *testing.T) { testMeaningOfACLs(t, node) })
	t.Run("filters", func(t *testing.T) { testACLFilters(t, node) })
	t.Run("malformed ACLs", func(t *testing.T) { testMalformedACLs(t, node) })
}

// unguardedKeys never refuse anybody, though some leave things out.
var unguardedKeys = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions}

func testEveryRoute(t *testing.T, node *guardedNode) {
	admin := connectTo(t, node.adminAddr)
	orders, g := admin.createTopic(1), admin.newGroup()
	admin.produce(orders, 0, batchOf("a", "b"))
	g.store(orders, 1)
	admin.createACLs(grant("bystander", need{kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, orders.name}))
	rows := guardedRequests(orders, g.id, uniqueName())

	served := map[int16]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range call(admin, 0, &kmsg.ApiVersionsRequest{}).ApiKeys {
		served[api.ApiKey] = api
		covered := slices.Contains(unguardedKeys, kmsg.Key(api.ApiKey)) || slices.ContainsFunc(rows, func(g guarded) bool { return g.request.Key() == api.ApiKey })
		if !covered && !differs(t, difference[bool]{kafka: true, because: "The APIs that Tidemark lacks are not advertised."}) {
			t.Errorf("nothing says what %s needs", kmsg.NameForKey(api.ApiKey))
		}
	}
	versionsOf := func(row guarded) (first, last int16) {
		api, found := served[row.request.Key()]
		if !found {
			t.Fatalf("%s is not served", kmsg.NameForKey(row.request.Key()))
		}
		if api.ApiKey == int16(kmsg.Produce) {
			api.MinVersion = 3 // the older ones are only advertised
		}
		if row.versions == [2]int16{} {
			return api.MinVersion, api.MaxVersion
		}
		return max(api.MinVersion, row.versions[0]), min(api.MaxVersion, row.versions[1])
	}
	wantDenied := func(c *client, row guarded, version int16, lacking need) {
		want := lacking.denial()
		if row.request.Key() == int16(kmsg.Fetch) {
			want = need{kind: kmsg.ACLResourceTypeTopic}.denial()
		}
		if got := c.failures(version, row.request); !slices.Equal(got, []code{want}) {
			t.Errorf("%s v%d without %v: got %v, want %v", kmsg.NameForKey(row.request.Key()), version, lacking, got, want)
		}
	}

	before, nobody := admin.stateOfEverything(orders, g), node.user(t)
	for _, row := range rows {
		first, last := versionsOf(row)
		wantRefusedBeforeLogin(t, node.usersAddr, last, row.request)
		for version := first; version <= last; version++ {
			wantDenied(nobody, row, version, row.needs[0])
		}
	}
	wantEqual(t, "the cluster after a user with no ACL", admin.stateOfEverything(orders, g), before)

	for _, row := range rows {
		first, last := versionsOf(row)
		for held := 1; held < len(row.needs); held++ {
			partly := node.userWith(t, row.needs[:held]...)
			for version := first; version <= last; version++ {
				wantDenied(partly, row, version, row.needs[held])
			}
		}
		if got := node.userWith(t, row.needs...).failures(last, row.request); slices.ContainsFunc(got, isDenial) {
			t.Errorf("%s with %v: got %v", kmsg.NameForKey(row.request.Key()), row.needs, got)
		}
	}
}

func wantRefusedBeforeLogin(t *testing.T, addr string, version int16, request kmsg.Request) {
	t.Helper()
	conn, err := rawclient.Dial(addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	request.SetVersion(version)
	if response, err := conn.Call(request); !errors.Is(err, rawclient.ErrClosed) {
		t.Errorf("%s before login: got %v, %v; want a closed connection", kmsg.NameForKey(request.Key()), response, err)
	}
}

func (c *client) stateOfEverything(in topic, g testGroup) map[string]string {
	c.t.Helper()
	var topics, settings []string
	for _, described := range call(c, 12, &kmsg.MetadataRequest{}).Topics {
		topics = append(topics, fmt.Sprint(*described.Topic, len(described.Partitions)))
	}
	slices.Sort(topics)
	for _, resource := range call(c, 4, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.name},
		{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id},
		{ResourceType: kmsg.ConfigResourceTypeBroker},
	}}).Resources {
		for _, setting := range resource.Configs {
			settings = append(settings, fmt.Sprint(setting.Name, setting.Source))
		}
	}
	slices.Sort(settings)
	return map[string]string{
		"topics":       fmt.Sprint(topics),
		"settings":     fmt.Sprint(settings),
		"records":      fmt.Sprint(values(c.readLog(in, 0)), c.listOffset(7, in, 0, -2), c.endOffset(in, 0)),
		"offsets":      fmt.Sprint(g.offsets()),
		"ACLs":         fmt.Sprint(c.describeACLs(kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1})),
		"users":        fmt.Sprint(len(call(c, 0, &kmsg.DescribeUserSCRAMCredentialsRequest{}).Results)),
		"quotas":       fmt.Sprint(len(call(c, 1, &kmsg.DescribeClientQuotasRequest{}).Entries)),
		"transactions": fmt.Sprint(len(call(c, 0, &kmsg.ListTransactionsRequest{}).TransactionStates)),
	}
}
