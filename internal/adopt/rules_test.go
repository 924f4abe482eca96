package adopt_test

import (
	"maps"
	"strings"
	"testing"

	kt "github.com/tidemark-broker/tidemark/internal/adopt/adopttest"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestRulesCarryOver(t *testing.T) {
	k := newStopped(t)
	k.source.HasAuthorizer = true
	ann := []any{kt.Struct{"client-id", nil}, kt.Struct{"user", "ann"}}
	k.Append(kt.ACL(otherID), credential(), quota(false, ann...), kt.Record(14, 0, ann, "controller_mutation_rate", float64(5), false),
		kt.Setting(kt.OfGroup, "readers", "consumer.session.timeout.ms", "50000"), kt.Setting(kt.OfGroup, "readers", "share.session.timeout.ms", "50000"),
		kt.Record(12, 0, "metadata.version", int16(21)), kt.Record(12, 0, "transaction.version", int16(1)))

	plan, image := k.mustRead()
	acl, _ := image.ACLs().Get(otherID)
	equal(t, "the ACL", *acl, metadata.ACL{
		ID: otherID, ResourceType: 2, ResourceName: "orders", PatternType: 3, Principal: "User:ann", Host: "*", Operation: 3, Permission: 3,
	})
	stored, _ := image.ScramCredentials().Get(metadata.ScramKey{User: "ann", Mechanism: 1})
	equal(t, "the credential", []any{string(stored.Salt), string(stored.StoredKey), string(stored.ServerKey), stored.Iterations}, "[salt stored server 4096]")
	entity := metadata.QuotaEntity{User: metadata.EntityPart{Kind: metadata.NamedPart, Name: "ann"}, ClientID: metadata.EntityPart{Kind: metadata.DefaultPart}}
	equal(t, "the quotas", maps.Collect(image.Quotas().All()), map[metadata.QuotaEntity]map[string]float64{entity: {"producer_byte_rate": 1024}})
	equal(t, "the groups", maps.Collect(image.GroupConfigs().All()), "map[readers:map[consumer.session.timeout.ms:50000]]")
	equal(t, "the features",
		[]int16{image.Feature(metadata.MetadataVersion), image.Feature(metadata.GroupVersion), image.Feature(metadata.TransactionVersion)}, []int16{33, 0, 1})
	for _, want := range []string{"controller_mutation_rate", "share.session.timeout.ms", "group.version stays at 0"} {
		if notices := strings.Join(plan.Notices, "\n"); !strings.Contains(notices, want) {
			t.Errorf("the notices lack %q:\n%s", want, notices)
		}
	}
}
