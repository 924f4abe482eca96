package config

import (
	"fmt"
	"testing"
	"time"
)

const threeVoters = "log.dirs=d\ncontroller.listener.names=CONTROLLER\ncontroller.quorum.voters=3@c:9093,1@a:9093,2@[::1]:9093\n"

func TestRoles(t *testing.T) {
	for file, want := range map[string][2]bool{
		"process.roles=controller,broker\nlisteners=PLAINTEXT://:9092,CONTROLLER://:9093":                          {true, true},
		"process.roles=controller\nlisteners=CONTROLLER://:9093\nadvertised.listeners=CONTROLLER://a:9093":         {false, true},
		"process.roles=controller\nlisteners=CONTROLLER://:9093\ninter.broker.listener.name=PLAINTEXT":             {false, true},
		"process.roles=broker\nnode.id=4\nlistener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT": {true, false},
	} {
		n := load(t, threeVoters+file)
		wantEqual(t, file, [2]bool{n.IsBroker, n.IsController}, want)
		wantEqual(t, "voters", n.Voters, []Voter{{1, "a:9093"}, {2, "[::1]:9093"}, {3, "c:9093"}})
		wantEqual(t, "warnings", n.Warnings, nil)
		wantEqual(t, "replicas of the offsets topic", n.OffsetsTopicReplicationFactor, 3)
		wantEqual(t, "minimum ISR of the transaction log", n.number("transaction.state.log.min.isr"), 2)
	}
}

func TestBootstrapServersStandInForVoters(t *testing.T) {
	const file = "process.roles=broker\nnode.id=4\ncontroller.quorum.bootstrap.servers=b:1,a:1\n"
	wantEqual(t, "voters", load(t, file).Voters, []Voter{{-1, "b:1"}, {-1, "a:1"}})
	wantEqual(t, "voters when both are set", load(t, file, "controller.quorum.voters=1@c:1").Voters, []Voter{{1, "c:1"}})
}

func TestRolesAndListenersMustFit(t *testing.T) {
	for file, remedy := range map[string]string{
		"listeners=PLAINTEXT://:1": "cannot reach this controller",
		"process.roles=broker":     "an id of its own",
		"process.roles=controller\nlisteners=PLAINTEXT://:1,CONTROLLER://:2":        "no broker",
		"process.roles=broker\nnode.id=4\nlisteners=PLAINTEXT://:1,CONTROLLER://:2": "is for controllers",
	} {
		_, err := Load([]byte(threeVoters+file), nil)
		wantParts(t, fmt.Sprint(err), remedy)
	}
}

func TestControllerTimes(t *testing.T) {
	n := load(t, "auto.leader.rebalance.enable=false\ncontroller.quorum.election.timeout.ms=0")
	wantEqual(t, "preferred leader interval", n.PreferredLeaderInterval, 0)
	wantEqual(t, "election timeout", n.ElectionTimeout, 400*time.Millisecond)
}

func TestALoneBootstrapServerMayBeAnotherNode(t *testing.T) {
	const file = "log.dirs=d\nlisteners=PLAINTEXT://:9292,CONTROLLER://:9293\ncontroller.listener.names=CONTROLLER\n" +
		"advertised.listeners=PLAINTEXT://own:9292\ncontroller.quorum.bootstrap.servers="
	for server, want := range map[string]bool{"localhost:9193": true, "other:9293": true, "localhost:9293": false, "own:9293": false} {
		wantEqual(t, server, load(t, file+server).MayJoinLoneServer(), want)
	}
}
