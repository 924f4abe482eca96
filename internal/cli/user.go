package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func userCommand() *cobra.Command {
	command := parent("user", "List, add and delete the users who log in by SCRAM")
	f := withClient(command)
	var iterations int32
	set := &cobra.Command{
		Use: "set NAME", Short: "Add a user, or change a password", Args: cobra.ExactArgs(1),
		Long:    "Set a user's password for both SCRAM-SHA-256 and SCRAM-SHA-512. It is asked for, or read from standard input.",
		Example: "  tidemark user set shop\n  tidemark user set shop < password.txt", ValidArgsFunction: f.completing(userNames),
		RunE: f.run(func(s *session, args []string) error { return setUser(s, args[0], iterations) }),
	}
	set.Flags().Int32Var(&iterations, "iterations", 8192, "how often the password is hashed, from 4096 to 16384")
	command.AddCommand(
		&cobra.Command{Use: "list", Short: "List the users", Example: "  tidemark user list", Args: cobra.NoArgs, RunE: f.run(listUsers)},
		set,
		f.destructive(&cobra.Command{
			Use: "delete NAME", Short: "Delete a user's passwords; its ACLs and open connections stay", Args: cobra.ExactArgs(1),
			Example: "  tidemark user delete shop", ValidArgsFunction: f.completing(userNames), RunE: f.run(deleteUser),
		}),
	)
	return command
}

func userNames(s *session) (names []string, _ error) {
	users, err := s.cluster.Credentials(s.ctx)
	for _, user := range users {
		names = append(names, user.User)
	}
	return names, err
}

func listUsers(s *session, _ []string) error {
	type row struct {
		Name       string   `json:"name"`
		Mechanisms []string `json:"mechanisms"`
	}
	users, err := s.cluster.Credentials(s.ctx)
	if err != nil {
		return err
	}
	rows := make([]row, len(users))
	for i, user := range users {
		rows[i].Name = user.User
		for _, credential := range user.CredInfos {
			rows[i].Mechanisms = append(rows[i].Mechanisms, credential.Mechanism.String())
		}
	}
	return list(s, rows, "USER,MECHANISMS", func(r row) []any { return []any{r.Name, strings.Join(r.Mechanisms, ",")} })
}

func setUser(s *session, name string, iterations int32) error {
	password, err := s.askSecret("New password for " + name)
	if err == nil && isTerminal(s.in) {
		var again string
		if again, err = s.askSecret("The same again"); err == nil && again != password {
			err = errors.New("the two passwords differ")
		}
	}
	switch {
	case err != nil:
		return err
	case password == "":
		return errors.New("the password is empty")
	}
	if err := s.cluster.AlterCredentials(s.ctx, []kadm.UpsertSCRAM{
		{User: name, Mechanism: kadm.ScramSha256, Iterations: iterations, Password: password},
		{User: name, Mechanism: kadm.ScramSha512, Iterations: iterations, Password: password},
	}, nil); err != nil {
		return err
	}
	return s.done(map[string]string{"set": name}, "Set the password of %s.", name)
}

func deleteUser(s *session, args []string) error {
	name := args[0]
	users, err := s.cluster.Credentials(s.ctx, name)
	switch {
	case err != nil:
		return err
	case len(users) == 0:
		return fmt.Errorf("there is no user %q", name)
	}
	if err := s.confirm("Delete the user %s?", name); err != nil {
		return err
	}
	var doomed []kadm.DeleteSCRAM
	for _, credential := range users[0].CredInfos {
		doomed = append(doomed, kadm.DeleteSCRAM{User: name, Mechanism: credential.Mechanism})
	}
	if err := s.cluster.AlterCredentials(s.ctx, nil, doomed); err != nil {
		return err
	}
	return s.done(map[string]string{"deleted": name}, "Deleted %s.", name)
}
