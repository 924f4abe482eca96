package node

import (
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/server"
)

func TestTheHostThatAClientIsTold(t *testing.T) {
	const everywhere, own, gateway, neighbour = "listeners=PLAINTEXT://:9092", "172.18.0.2", "172.18.0.1", "172.18.0.3"
	container := &Container{Gateways: []netip.Addr{netip.MustParseAddr(gateway)}}
	brokerOnly := []string{everywhere, "process.roles=broker", "controller.quorum.voters=7@a:9093"}
	for name, c := range map[string]struct {
		settings      []string
		options       Options
		brokers       int
		local, remote string
		want          string
	}{
		"a neighbour":                  {[]string{everywhere}, Options{Container: container}, 1, own, neighbour, own},
		"a published port":             {[]string{everywhere}, Options{Container: container}, 1, own, gateway, "localhost"},
		"a rootless published port":    {[]string{everywhere}, Options{Container: container}, 1, own, own, "localhost"},
		"a gateway of no container":    {[]string{everywhere}, Options{}, 1, own, gateway, own},
		"IPv4 on an IPv6 socket":       {[]string{everywhere}, Options{}, 1, "::ffff:" + own, neighbour, own},
		"IPv6":                         {[]string{everywhere}, Options{}, 1, "fd00::2", "fd00::3", "fd00::2"},
		"a link-local address":         {[]string{everywhere}, Options{}, 1, "fe80::2", "fe80::3", ""},
		"a listener with a name":       {[]string{"listeners=PLAINTEXT://kafka:9092"}, Options{Container: container}, 1, own, neighbour, ""},
		"an explicit setting":          {[]string{everywhere, "advertised.listeners=plaintext://a:1"}, Options{Container: container}, 1, own, gateway, ""},
		"a listener with TLS":          {[]string{everywhere, "listener.security.protocol.map=PLAINTEXT:SSL"}, Options{}, 1, own, neighbour, ""},
		"another broker has joined":    {[]string{everywhere}, Options{}, 2, own, neighbour, ""},
		"one broker of a cluster":      {brokerOnly, Options{}, 1, own, neighbour, ""},
		"several brokers, one process": {brokerOnly, Options{AllBrokersInProcess: true}, 3, own, neighbour, own},
	} {
		var err error
		if c.options.Config, err = config.Load(nil, c.settings); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		client := &server.Client{Listener: "PLAINTEXT", Local: &net.TCPAddr{IP: net.ParseIP(c.local)}, Remote: &net.TCPAddr{IP: net.ParseIP(c.remote)}}
		if got := (&Node{Options: c.options}).newHostChooser().hostFor(client, c.brokers); got != c.want {
			t.Errorf("%s: told %q, want %q", name, got, c.want)
		}
	}
}

func TestAContainersGatewaysComeFromItsRoutes(t *testing.T) {
	root := fstest.MapFS{
		"proc/net/route": {Data: []byte("Iface\tDestination\tGateway\tFlags\neth0\t00000000\t010012AC\t0003\neth0\t000012AC\t00000000\t0001\n")},
		"proc/net/ipv6_route": {Data: []byte("00000000000000000000000000000000 00 00000000000000000000000000000000 00 " +
			"fd000000000000000000000000000001 00000400 00000001 00000000 00000003 eth0\n")},
	}
	if found := DetectContainer(root); found != nil {
		t.Errorf("a machine without marks is the container %v", found)
	}
	root["run/.containerenv"] = &fstest.MapFile{}
	want := []netip.Addr{netip.MustParseAddr("172.18.0.1"), netip.MustParseAddr("fd00::1")}
	if found := DetectContainer(root); found == nil || !slices.Equal(found.Gateways, want) {
		t.Errorf("found %v, want the gateways %v", found, want)
	}
}
