package cluster

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

// The test binary runs a copy of itself as the parent, and kills it. The parent
// and its child share one pipe, which ends only when both are dead.
func TestChildDiesWithItsParent(t *testing.T) {
	const roleVariable = "CLUSTER_TEST_IS_PARENT"
	if os.Getenv(roleVariable) != "" {
		sleep := exec.Command("sleep", "120")
		sleep.Stdout = os.Stdout
		child, err := Spawn(sleep)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println("spawned")
		t.Fatal("the child ended first:", child.Wait())
	}

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	self := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	self.Env, self.Stdout = append(os.Environ(), roleVariable+"=yes"), writer
	parent, err := Spawn(self)
	writer.Close()
	if err != nil {
		t.Fatal(err)
	}
	if err := reader.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "spawned\n" {
		t.Fatalf("the parent said %q, %v", line, err)
	}
	if err := parent.Kill(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(reader); err != nil {
		t.Fatal("the child lives on:", err)
	}
}

func TestReservedPortCanBeServedRepeatedly(t *testing.T) {
	address, release, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	for range 2 {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
