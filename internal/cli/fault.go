package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/devcluster"
	"github.com/tidemark-broker/tidemark/internal/web"
)

const (
	faultTimeout        = time.Minute
	maxFaultAnswerBytes = 1 << 20
)

// faultClient calls the HTTP routes of `tidemark dev`.
type faultClient struct{ address string }

func faultCommand() *cobra.Command {
	client := new(faultClient)
	command := &cobra.Command{
		Use:   "fault",
		Short: "Break a running `tidemark dev` on purpose",
		Example: "  tidemark fault crash $(tidemark fault leader orders 0)\n" +
			"  tidemark fault fail Produce NOT_ENOUGH_REPLICAS 3\n" +
			"  tidemark fault reset",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.PersistentFlags().StringVar(&client.address, "http", defaultDevHTTP, "the HTTP `address` of tidemark dev")
	moveCoordinator := client.fault("move-coordinator GROUP [TO]", "Make broker TO, or any other, the coordinator of a group")
	moveCoordinator.Flags().Bool(transactionalFlag, false, "take GROUP for a transactional id")
	command.AddCommand(
		client.fault("stop BROKER", "Shut a broker down, after it has handed over its partitions"),
		client.fault("crash BROKER", "End a broker as kill -9 would"),
		client.fault("restart BROKER", "Start a broker again, on its port and its data"),
		client.fault("isolate BROKER", "Cut a broker off from its clients and the other nodes"),
		client.fault("hold BROKER", "Keep a broker from copying the partitions that it follows"),
		client.fault("delay BROKER LATENCY", "Make each request to a broker wait, as for 200ms"),
		client.fault("heal BROKER", "End a broker's isolation, hold and latency"),
		client.fault("move-leader TOPIC PARTITION [TO]", "Make broker TO, or any other, the leader of a partition"),
		moveCoordinator,
		client.fault("fail REQUEST ERROR [COUNT]", "Answer the next requests of a kind with an error"),
		client.fault("lose-acks [COUNT]", "Store the next writes, and close the connection in place of saying so"),
		client.fault("reset", "Delete all data, end all faults, and apply the seed again"),
		client.locate("leader TOPIC PARTITION", "Print the id of a partition's leader, once it has one"),
		client.locate("coordinator GROUP", "Print the id of a group's coordinator, once it has one"),
		&cobra.Command{Use: "status", Short: "List the brokers and the faults in force", Args: cobra.NoArgs, RunE: client.status},
	)
	return command
}

const transactionalFlag = "transactional"

// withFields makes a command whose arguments, as its usage names them, are a route's fields.
func withFields(use, short string, run func(*cobra.Command, map[string]any) error) *cobra.Command {
	names := strings.Fields(use)[1:]
	return &cobra.Command{Use: use, Short: short, RunE: func(command *cobra.Command, args []string) error {
		if len(args) > len(names) || len(args) < len(names)-strings.Count(use, "[") {
			return fmt.Errorf("write it as: tidemark fault %s", use)
		}
		fields := map[string]any{}
		for i, arg := range args {
			name := strings.Trim(names[i], "[]")
			switch field := strings.ToLower(name); field {
			case "broker", "partition", "to", "count":
				number, err := strconv.Atoi(arg)
				if err != nil {
					return fmt.Errorf("%s must be a whole number, not %q", name, arg)
				}
				fields[field] = number
			case "latency":
				latency, err := time.ParseDuration(arg)
				if err != nil || latency < 0 || latency%time.Millisecond != 0 {
					return fmt.Errorf("%s must be whole milliseconds with a unit, as in 200ms or 2s, not %q", name, arg)
				}
				fields["latencyMs"] = latency.Milliseconds()
			default:
				fields[field] = arg
			}
		}
		return run(command, fields)
	}}
}

func (c *faultClient) fault(use, short string) *cobra.Command {
	return withFields(use, short, func(command *cobra.Command, fields map[string]any) error {
		if transactional, _ := command.Flags().GetBool(transactionalFlag); transactional { // false where there is no such flag
			fields["transactionalId"] = fields["group"]
			delete(fields, "group")
		}
		body, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		return c.call(command, http.MethodPost, "faults/"+command.Name(), body, new(devcluster.Status))
	})
}

func (c *faultClient) locate(use, short string) *cobra.Command {
	return withFields(use, short, func(command *cobra.Command, fields map[string]any) error {
		query := url.Values{}
		for name, value := range fields {
			query.Set(name, fmt.Sprint(value))
		}
		var found devcluster.Located
		if err := c.call(command, http.MethodGet, command.Name()+"?"+query.Encode(), nil, &found); err != nil {
			return err
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), found.Broker)
		return err
	})
}

func (c *faultClient) status(command *cobra.Command, _ []string) error {
	var status devcluster.Status
	if err := c.call(command, http.MethodGet, "status", nil, &status); err != nil {
		return err
	}
	lines := []string{"BROKER\tADDRESS\tSTATE"}
	for _, b := range status.Brokers {
		lines = append(lines, fmt.Sprintf("%d\t%s\t%s", b.ID, b.Address, brokerState(b)))
	}
	for _, f := range status.Failures {
		lines = append(lines, fmt.Sprintf("%s requests still to fail with %s: %d", f.Request, f.Error, f.Count))
	}
	if status.LostAcks > 0 {
		lines = append(lines, fmt.Sprint("Acknowledgements still to lose: ", status.LostAcks))
	}
	table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(lines, "\n"))
	return cmp.Or(err, table.Flush())
}

func brokerState(b devcluster.BrokerStatus) string {
	state := "down"
	if b.Running {
		state = "running"
	}
	if b.Isolated {
		state += ", isolated"
	}
	if b.Held {
		state += ", held"
	}
	if b.LatencyMs > 0 {
		state += fmt.Sprintf(", delayed by %dms", b.LatencyMs)
	}
	return state
}

func (c *faultClient) call(command *cobra.Command, method, path string, body []byte, answer any) error {
	base := "http://" + strings.TrimSuffix(strings.TrimPrefix(c.address, "http://"), "/")
	request, err := http.NewRequestWithContext(command.Context(), method, base+devcluster.APIPath+path, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("--http must be host:port: %w", err)
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: faultTimeout, Transport: &http.Transport{DisableKeepAlives: true}} // and without a proxy
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("%w; start `tidemark dev`, or give its address with --http", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxFaultAnswerBytes))
	var failure web.Failure
	switch {
	case response.StatusCode == http.StatusOK && decoder.Decode(answer) == nil:
		return nil
	case decoder.Decode(&failure) == nil && failure.Error != "":
		return errors.New(failure.Error)
	}
	return fmt.Errorf("%s answered %q, and is not `tidemark dev`, which alone takes faults", base, response.Status)
}
