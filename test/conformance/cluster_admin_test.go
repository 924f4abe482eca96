package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The error codes of the requests about the cluster itself.
const (
	invalidUpdateVersion  code = 95
	inconsistentClusterID code = 104
	duplicateVoter        code = 126
	voterNotFound         code = 127
)

const (
	upgrade       = 1
	safeDowngrade = 2
)

func (c *client) finalizedFeatures() map[string]int16 {
	c.t.Helper()
	levels := map[string]int16{}
	for _, feature := range call(c, apiVersionsVersion, apiVersionsRequest()).FinalizedFeatures {
		levels[feature.Name] = feature.MaxVersionLevel
	}
	return levels
}

func featureUpdate(name string, level int16, kind int8) kmsg.UpdateFeaturesRequestFeatureUpdate {
	return kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: name, MaxVersionLevel: level, UpgradeType: kind, AllowDowngrade: kind == safeDowngrade}
}

func updateFeaturesRequest(updates ...kmsg.UpdateFeaturesRequestFeatureUpdate) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{TimeoutMillis: patienceMs, FeatureUpdates: updates}
}

func TestFeaturesAreThoseOfKafka44(t *testing.T) {
	levels := connect(t).finalizedFeatures()
	for name, want := range map[string]int16{
		"metadata.version": 33, "group.version": 1, "transaction.version": 2, "eligible.leader.replicas.version": 1,
		"share.version": differs(t, difference[int16]{kafka: 2, because: "The features of share groups and streams groups are absent, so that clients do not try them."}),
	} {
		wantEqual(t, name, levels[name], want)
	}
}

func TestUpdateFeaturesChecksEachUpdate(t *testing.T) {
	eachVersion(t, 1, 2, func(t *testing.T, c *client, version int16) {
		for _, test := range []struct {
			update kmsg.UpdateFeaturesRequestFeatureUpdate
			want   code
		}{
			{featureUpdate("group.version", 1, upgrade), none},
			{featureUpdate("group.version", 0, safeDowngrade), none},
			{featureUpdate("transaction.version", 1, safeDowngrade), none},
			{featureUpdate("metadata.version", 33, upgrade), none},
			{featureUpdate("group.version", 0, upgrade), invalidUpdateVersion},
			{featureUpdate("group.version", 2, upgrade), invalidUpdateVersion},
			{featureUpdate("group.version", -1, safeDowngrade), invalidUpdateVersion},
			{featureUpdate("group.version", 1, 0), invalidUpdateVersion},
			{featureUpdate("metadata.version", 30, safeDowngrade), invalidUpdateVersion},
			{featureUpdate("no.such.version", 1, upgrade), invalidUpdateVersion},
			{featureUpdate("eligible.leader.replicas.version", 0, safeDowngrade), differs(t, difference[code]{
				tidemark: invalidUpdateVersion, because: "Eligible leader replicas cannot be turned off, as elections rely on them.",
			})},
		} {
			r := updateFeaturesRequest(test.update)
			r.ValidateOnly = true
			wantEqual(t, fmt.Sprint(test.update), code(call(c, version, r).ErrorCode), test.want)
		}
		wantEqual(t, "group.version after the trials", c.finalizedFeatures()["group.version"], 1)
	})
}

func TestAClusterOfItsOwn(t *testing.T) {
	node := startNode(t, nil)
	awaitLevel := func(c *client, want int16) {
		eventually(c.t, "the level", func() error {
			if got := c.finalizedFeatures()["transaction.version"]; got != want {
				return fmt.Errorf("got %d, want %d", got, want)
			}
			return nil
		})
	}

	t.Run("features change together or not at all", func(t *testing.T) {
		c, lower := connectTo(t, node.Addr), featureUpdate("transaction.version", 0, safeDowngrade)
		wantCode(t, "with a bad update", call(c, 2, updateFeaturesRequest(lower, featureUpdate("group.version", 9, upgrade))).ErrorCode, invalidUpdateVersion)
		awaitLevel(c, 2)
		response := call(c, 1, updateFeaturesRequest(lower))
		wantCode(t, "the downgrade", response.ErrorCode, none)
		wantEqual(t, "the result", only(t, response.Results).Feature, "transaction.version")
		awaitLevel(c, 0)
		wantCode(t, "the upgrade", call(c, 2, updateFeaturesRequest(featureUpdate("transaction.version", 2, upgrade))).ErrorCode, none)
		awaitLevel(c, 2)
	})

	t.Run("the log level moves", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		for _, level := range []string{"TRACE", "FATAL", "WARN"} {
			c.edit(loggerResource(node.ID), "root="+level)
			root := c.describeSettings(loggerResource(node.ID))["root"]
			wantEqual(t, "the level and its source", fmt.Sprint(*root.Value, " ", root.Source), level+" DYNAMIC_BROKER_LOGGER_CONFIG")
		}
		unseen, seen := c.createTopic(1).name, uniqueName()
		c.edit(loggerResource(node.ID), "root=INFO")
		c.createNamedTopic(seen, 1)
		eventually(t, "a line about the topic", func() error {
			if !strings.Contains(node.Output(), seen) {
				return fmt.Errorf("none names %s", seen)
			}
			return nil
		})
		wantEqual(t, "a topic was logged at WARN", strings.Contains(node.Output(), unseen), false)
	})

	t.Run("the controller listener serves admin clients", func(t *testing.T) {
		c := connectTo(t, node.ControllerAddr)
		described := call(c, describeClusterVersion, &kmsg.DescribeClusterRequest{EndpointType: 2})
		wantCode(t, "describing controllers", described.ErrorCode, none)
		controller := only(t, described.Brokers)
		wantEqual(t, "the controller", fmt.Sprintf("%d %d@%s:%d", described.ControllerID, controller.NodeID, controller.Host, controller.Port), "1 1@"+node.ControllerAddr)
		wantCode(t, "describing brokers", call(c, describeClusterVersion, &kmsg.DescribeClusterRequest{EndpointType: 1}).ErrorCode, mismatchedEndpointType)

		name := uniqueName()
		wantCode(t, "creating a topic", only(t, call(c, createTopicsVersion, createTopicsRequest(newTopic(name, 1))).Topics).ErrorCode, none)
		c.edit(topicResource(name), "segment.ms=5000")
		c.awaitOwnSettings(topicResource(name), settingValues{"segment.ms": "5000"})
		wantEqual(t, "metadata.version", c.finalizedFeatures()["metadata.version"], 33)
	})
}

func loggerResource(id any) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: fmt.Sprint(id)}
}

func groupSettingsResource(name string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name}
}

func TestLogLevelsThatAreRefused(t *testing.T) {
	c := connect(t)
	id := c.broker().NodeID
	c.wantVerdict(edits(loggerResource(id), "root=debug"), invalidConfig)
	c.wantVerdict(edits(loggerResource(id), "no.such.logger=DEBUG"), invalidConfig)
	c.wantVerdict(edits(loggerResource(id), "-root"), invalidRequest)
	c.wantVerdict(edits(loggerResource(id), "root+=INFO"), invalidRequest)
	c.wantVerdict(edits(loggerResource(id+1), "root=INFO"), invalidRequest)
	wantEqual(t, "the older request", c.replace(loggerResource(id), "root=INFO"), invalidRequest)
	wantEqual(t, "there are more loggers", len(c.describeSettings(loggerResource(id))) > 1,
		differs(t, difference[bool]{kafka: true, because: "A node has one logger, root, and none for Kafka's classes."}))
}

func (c *client) listConfigResources(kinds ...int8) (names []string) {
	c.t.Helper()
	response := call(c, 1, &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	wantCode(c.t, "ListConfigResources", response.ErrorCode, none)
	for _, resource := range response.ConfigResources {
		names = append(names, fmt.Sprint(resource.Type, " ", resource.Name))
	}
	return names
}

func TestAGroupHasSettings(t *testing.T) {
	const key = "consumer.session.timeout.ms"
	c, group := connect(t), groupSettingsResource(uniqueName())
	await := func(want string, listed bool) {
		eventually(t, "the setting", func() error {
			setting := c.describeSettings(group)[key]
			if got := fmt.Sprint(*setting.Value, " ", setting.Source, " ", len(setting.ConfigSynonyms)); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
		wantEqual(t, "the group is listed", slices.Contains(c.listConfigResources(32), "32 "+group.ResourceName), listed)
	}
	c.edit(group, key+"=50000")
	await("50000 GROUP_CONFIG 2", true)
	for _, change := range []string{key + "=44999", key + "=60001", key + "=long", "consumer.heartbeat.interval.ms=20000", "misspelt=1"} {
		c.wantVerdict(edits(group, change), invalidConfig)
	}
	c.wantVerdict(edits(groupSettingsResource(""), key+"=50000"), invalidRequest)
	c.edit(group, "-"+key)
	await("45000 DEFAULT_CONFIG 1", false)
}

func TestListConfigResources(t *testing.T) {
	c := connect(t)
	topic, id := c.createTopic(1).name, c.broker().NodeID
	wantEqual(t, "brokers, asked for twice", c.listConfigResources(4, 4), []string{fmt.Sprint("4 ", id)})
	all := c.listConfigResources()
	for _, want := range []string{"2 " + topic, fmt.Sprint("4 ", id), fmt.Sprint("8 ", id)} {
		wantEqual(t, want+" is listed", slices.Contains(all, want), true)
	}
	wantCode(t, "an unknown type", call(c, 1, &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{3}}).ErrorCode, unsupportedVersion)
	wantEqual(t, "subscriptions to client metrics", len(call(c, 0, new(kmsg.ListConfigResourcesRequest)).ConfigResources), 0)
}

func TestChangesOfVotersThatAreRefused(t *testing.T) {
	c := connect(t)
	add := &kmsg.AddRaftVoterRequest{
		ClusterID: new("another"), TimeoutMillis: patienceMs, VoterID: c.broker().NodeID, VoterDirectoryID: [16]byte{1}, AckWhenCommitted: true,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: 1}},
	}
	remove := &kmsg.RemoveRaftVoterRequest{ClusterID: add.ClusterID, VoterID: 77, VoterDirectoryID: [16]byte{1}}
	wantCode(t, "adding to another cluster", call(c, 1, add).ErrorCode, inconsistentClusterID)
	wantCode(t, "removing from another cluster", call(c, 0, remove).ErrorCode, inconsistentClusterID)

	const because = "A quorum that was founded with controller.quorum.voters can change its voters, so each request is judged."
	add.ClusterID, remove.ClusterID = nil, nil
	wantCode(t, "adding a voter again", call(c, 1, add).ErrorCode, differs(t, difference[code]{kafka: unsupportedVersion, tidemark: duplicateVoter, because: because}))
	wantCode(t, "removing a stranger", call(c, 0, remove).ErrorCode, differs(t, difference[code]{kafka: unsupportedVersion, tidemark: voterNotFound, because: because}))
}
