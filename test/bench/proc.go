package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"
)

// Linux reports CPU time in hundredths of a second, whatever its own tick is.
const clockTick = 10 * time.Millisecond

// cpuTime returns the user and system time of all threads of a process.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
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

// memoryMB returns a line of a process's status: VmRSS for its resident memory, VmHWM for the peak of that.
func memoryMB(pid int, name string) (float64, error) {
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
