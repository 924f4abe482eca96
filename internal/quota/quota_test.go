package quota

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// entity reads "user/client", in which * is the default and nothing is no part.
func entity(text string) metadata.QuotaEntity {
	part := func(name string) metadata.EntityPart {
		switch name {
		case "":
			return metadata.EntityPart{}
		case "*":
			return metadata.EntityPart{Kind: metadata.DefaultPart}
		}
		return metadata.EntityPart{Kind: metadata.NamedPart, Name: name}
	}
	user, id, _ := strings.Cut(text, "/")
	return metadata.QuotaEntity{User: part(user), ClientID: part(id)}
}

func rulesOf(kind Kind, rates map[string]float64) *Rules {
	quotas := map[metadata.QuotaEntity]map[string]float64{}
	for text, rate := range rates {
		quotas[entity(text)] = map[string]float64{kind.Key(): rate}
	}
	return NewRules(maps.All(quotas))
}

func limitOf(kind Kind, rate float64) Limit {
	return rulesOf(kind, map[string]float64{"/*": rate}).Find(kind, Client{})
}

func TestTheMostSpecificRuleApplies(t *testing.T) {
	order := []string{"ann/app", "ann/*", "ann/", "*/app", "*/*", "*/", "/app", "/*"}
	rates := map[string]float64{"bob/": 100, "ann/other": 100, "/other": 100}
	for i, text := range order {
		rates[text] = float64(i + 1)
	}
	for i, text := range order {
		equal(t, "the rate with "+text+" first", rulesOf(Produce, rates).Find(Produce, Client{"ann", "app"}).rate, float64(i+1))
		equal(t, "a limit of another kind", rulesOf(Produce, rates).Find(Fetch, Client{"ann", "app"}).IsSet(), false)
		delete(rates, text)
	}
	equal(t, "a limit from others' rules", rulesOf(Produce, rates).Find(Produce, Client{"ann", "app"}).IsSet(), false)
}

func TestWhoSharesAnAccount(t *testing.T) {
	for rule, want := range map[string][2]bool{"*/*": {}, "*/": {true, false}, "/*": {false, true}} {
		rules := rulesOf(Fetch, map[string]float64{rule: 1})
		ours := rules.Find(Fetch, Client{"ann", "app"})
		got := [2]bool{ours == rules.Find(Fetch, Client{"ann", "other"}), ours == rules.Find(Fetch, Client{"bob", "app"})}
		equal(t, "under "+rule+", sharing with the same user and with the same id", got, want)
	}
}

func TestCreditIsEarnedUpToAWindow(t *testing.T) {
	ledger, limit, now := NewLedger(2*time.Second), limitOf(Produce, 1000), time.Unix(1, 0)
	equal(t, "a newcomer's pause", ledger.SpendBytes(limit, 1100, now), time.Second)
	equal(t, "the pause of its second connection", ledger.SpendBytes(limit, 500, now), 1500*time.Millisecond)
	equal(t, "that debt at thrice the rate", ledger.SpendBytes(limitOf(Produce, 3000), 0, now), 500*time.Millisecond)
	equal(t, "the pause after a quiet hour", ledger.SpendBytes(limit, 3000, now.Add(time.Hour)), time.Second)
	equal(t, "the longest pause", ledger.SpendBytes(limit, 1<<62, now), longestDelay)
	equal(t, "the pause without a limit", ledger.SpendBytes(Limit{}, 1<<62, now), 0)
}

func TestRequestQuotaPausesForAWindowAtMost(t *testing.T) {
	ledger, limit, now := NewLedger(time.Second), limitOf(Request, 10), time.Unix(1, 0)
	equal(t, "the pause for 60 ms at 10%", ledger.SpendTime(limit, 60*time.Millisecond, now), 500*time.Millisecond)
	equal(t, "the pause for an hour", ledger.SpendTime(limit, time.Hour, now), time.Second)
	equal(t, "the pause when that is forgiven", ledger.SpendTime(limit, 0, now.Add(maxRequestDebtWindows*time.Second)), 0)
}

func TestChurningIDsNeitherGrowTheLedgerNorEraseAnActiveDebt(t *testing.T) {
	ledger, rules, now := NewLedger(time.Second), rulesOf(Produce, map[string]float64{"/*": 1000}), time.Unix(1, 0)
	debtor := rules.Find(Produce, Client{ID: "debtor"})
	ledger.SpendBytes(debtor, 1100, now)
	for i := range 3 * generationSize {
		if ledger.SpendBytes(rules.Find(Produce, Client{ID: fmt.Sprint(i)}), 1, now); i%10_000 == 0 {
			equal(t, "the debt", ledger.SpendBytes(debtor, 0, now), time.Second)
		}
	}
	equal(t, "the ledger is bounded", len(ledger.accounts.recent)+len(ledger.accounts.older) <= 2*generationSize, true)
}

func TestChargingAllocatesNothing(t *testing.T) {
	ledger, rules, now := NewLedger(time.Second), rulesOf(Produce, map[string]float64{"/*": 1000}), time.Unix(1, 0)
	client := Client{User: strings.Repeat("u", 3), ID: "app"}
	equal(t, "the allocations", testing.AllocsPerRun(10, func() { ledger.SpendBytes(rules.Find(Produce, client), 1, now) }), 0)
}

func TestConnectionsAreCountedByAddressListenerAndBroker(t *testing.T) {
	var c Connections
	now, caps := time.Unix(1, 0), Caps{Broker: Cap{4, NoLimit}, Listener: Cap{3, NoLimit}, Address: Cap{2, NoLimit}}
	for _, step := range []struct{ listener, address, refusal string }{
		{"A", "x", ""}, {"A", "x", ""}, {"B", "x", "max.connections.per.ip"},
		{"A", "y", ""}, {"A", "z", "the listener has 3"},
		{"B", "z", ""}, {"B", "z", "the broker has 4"},
	} {
		if err := c.Enter(step.listener, step.address, caps, now); (err == nil) != (step.refusal == "") || !strings.Contains(fmt.Sprint(err), step.refusal) {
			t.Errorf("%+v: got %v", step, err)
		}
	}
	for _, open := range [][2]string{{"A", "x"}, {"A", "x"}, {"A", "y"}, {"B", "z"}} {
		c.Leave(open[0], open[1])
	}
	equal(t, "the groups that are remembered", len(c.open), 0)
}

func TestRefusedConnectionsDoNotUseUpARate(t *testing.T) {
	var c Connections
	now, caps := time.Unix(1, 0), Caps{Broker: Cap{NoLimit, 3}, Listener: Cap{NoLimit, NoLimit}, Address: Cap{NoLimit, 2}}
	admitted := func(address string) (count int) {
		for range 10 {
			if c.Enter("A", address, caps, now) == nil {
				count++
			}
		}
		return count
	}
	equal(t, "one address's connections", admitted("x"), 2)
	equal(t, "another's", admitted("y"), 1)
	now = now.Add(500 * time.Millisecond)
	equal(t, "the first's, half a second later", admitted("x"), 1)
}
