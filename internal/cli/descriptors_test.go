package cli

import "testing"

func TestDescriptorSharesAddUp(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		kept := nodes*(ownDescriptors+doorwayDescriptors) + peerDescriptors
		for all := 16; all <= 1<<20; all += 1 + all/100 {
			s := sharesOf(all, nodes)
			if min(s.segments, s.clients) < nodes || s.http < 1 {
				t.Fatalf("of %d descriptors, %d nodes get %+v, and a share of 0 would lift its limit", all, nodes, s)
			}
			if s.tight && all >= 360*nodes || !s.tight && s.segments+s.clients+s.http+kept > all {
				t.Fatalf("of %d descriptors, %d nodes keep %d and get %+v", all, nodes, kept, s)
			}
		}
	}
}

func TestDescriptorSharesAreThoseOfTheManual(t *testing.T) {
	for all, want := range map[int]descriptorShares{
		1024:   {segments: 294, clients: 441, http: 32},
		20_000: {segments: 7647, clients: 11_471, http: 256},
	} {
		if got := sharesOf(all, 1); got != want {
			t.Errorf("of %d descriptors the shares are %+v, want %+v", all, got, want)
		}
	}
}
