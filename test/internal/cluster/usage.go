package cluster

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"
)

// Linux reports CPU time in hundredths of a second, whatever its own tick is.
const clockTick = 10 * time.Millisecond

// CPUTime returns the user and system time of all the broker's threads. It needs Linux.
func (n *Node) CPUTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.PID()))
	if err != nil {
		return 0, err
	}
	return parseCPUTime(stat)
}

func parseCPUTime(stat []byte) (time.Duration, error) {
	// The second field is a name in parentheses, which may hold anything. The times are the 14th and 15th.
	const userField = 14 - 3
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	if _, err := fmt.Sscan(strings.Join(fields[min(userField, len(fields)):], " "), &user, &system); err != nil {
		return 0, fmt.Errorf("no CPU times in %q: %w", stat, err)
	}
	return time.Duration(user+system) * clockTick, nil
}

// ResidentMB returns the broker's resident memory. It needs Linux.
func (n *Node) ResidentMB() (float64, error) { return statusMB(n.PID(), "VmRSS") }

// PeakResidentMB returns the most that ResidentMB has been since the broker last started.
func (n *Node) PeakResidentMB() (float64, error) { return statusMB(n.PID(), "VmHWM") }

func statusMB(pid int, name string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("no %s in the status of process %d: %w", name, pid, err)
	}
	return kibibytes * 1024 / 1e6, nil
}
