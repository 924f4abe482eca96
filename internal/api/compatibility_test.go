package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/manualtest"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/compatibility.md")

func TestCompatibilityPageIsCurrent(t *testing.T) {
	manualtest.CheckGenerated(t, "../../docs/compatibility.md", *update, map[string]string{"apis": apiTable(t), "differences": differencesTable(t)})
}

// apiTable holds the routes against Kafka's APIs, and demands a reason for each that is left out.
func apiTable(t *testing.T) string {
	t.Helper()
	served := map[string]route{}
	for _, r := range routes() {
		served[strconv.Itoa(int(r.key))] = r
	}
	listeners := map[listenerKind]string{clients: "broker", controllers: "controller", clients | controllers: "broker, controller"}
	table := manualtest.Heading("Key", "API", "Kafka 4.4", "Tidemark", "Listeners")
	for _, line := range strings.Split(strings.TrimSpace(manualtest.ReadText(t, "testdata/kafka-4.4.txt")), "\n")[1:] {
		fields := strings.Split(line, "|")
		key, name, versions, theirs, absence := fields[0], fields[1], fields[2], fields[3], fields[4]
		r, isServed := served[key]
		if isServed == (absence != "") {
			t.Errorf("%s must be either served, or left out for a reason", name)
		}
		ours, where := "none: "+absence, ""
		if isServed {
			if ours, where = strconv.Itoa(int(r.oldest)), listeners[r.listeners]; r.newest > r.oldest {
				ours += fmt.Sprint("-", r.newest)
			}
			if where != theirs {
				where += " (Kafka: " + theirs + ")"
			}
		}
		table += manualtest.Row(key, name, versions, ours, where)
	}
	return table
}

// differencesTable lists each place where a conformance test tells the two brokers apart.
func differencesTable(t *testing.T) string {
	t.Helper()
	paths, err := filepath.Glob("../../test/conformance/*_test.go")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no conformance tests: %v", err)
	}
	var rows []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok {
				continue
			}
			name := filepath.Base(path)
			area := fmt.Sprintf("[%s](../test/conformance/%s)", strings.ReplaceAll(strings.TrimSuffix(name, "_test.go"), "_", " "), name)
			for _, d := range differencesIn(t, file, function) {
				if row := manualtest.Row(area, d.because, d.answers); !slices.Contains(rows, row) {
					rows = append(rows, row)
				}
			}
		}
	}
	return manualtest.Heading("Tests", "In Tidemark", "Error code: Kafka → Tidemark") + strings.Join(rows, "")
}

type statedDifference struct{ answers, because string }

func differencesIn(t *testing.T, file *ast.File, function *ast.FuncDecl) (found []statedDifference) {
	t.Helper()
	for node := range ast.Preorder(function) {
		literal, ok := node.(*ast.CompositeLit)
		if !ok {
			continue
		}
		generic, ok := literal.Type.(*ast.IndexExpr)
		if !ok || nameIn(generic.X) != "difference" {
			continue
		}
		fields := map[string]ast.Expr{}
		for _, element := range literal.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				fields[nameIn(pair.Key)] = pair.Value
			}
		}
		var answers string
		if theirs, ours := codeIn(fields["kafka"]), codeIn(fields["tidemark"]); nameIn(generic.Index) == "code" && theirs != "" && ours != "" {
			answers = theirs + " → " + ours
		}
		reasons := []ast.Expr{fields["because"]}
		if _, fromTable := reasons[0].(*ast.SelectorExpr); fromTable {
			reasons = reasonsInTables(function)
		}
		for _, reason := range reasons {
			text := textOf(reason, function, file)
			if text == "" {
				t.Errorf("%s: give the reason for a difference as a string or a constant", function.Name)
			}
			found = append(found, statedDifference{answers, text})
		}
	}
	return found
}

func nameIn(expression ast.Expr) string {
	if name, ok := expression.(*ast.Ident); ok {
		return name.Name
	}
	return ""
}

// codeIn spells the constant for an error code as the protocol does.
func codeIn(expression ast.Expr) string {
	if expression == nil {
		return "NONE"
	}
	return strings.ToUpper(regexp.MustCompile(`([a-z]|ID)([A-Z])`).ReplaceAllString(nameIn(expression), "${1}_$2"))
}

// reasonsInTables returns the last field of each case, in tables whose last field is the reason.
func reasonsInTables(function *ast.FuncDecl) (reasons []ast.Expr) {
	for node := range ast.Preorder(function) {
		table, ok := node.(*ast.CompositeLit)
		if !ok || table.Type == nil || !slices.ContainsFunc(slices.Collect(ast.Preorder(table.Type)), func(n ast.Node) bool {
			name, ok := n.(*ast.Ident)
			return ok && name.Name == "because"
		}) {
			continue
		}
		for _, element := range table.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				element = pair.Value
			}
			if row, ok := element.(*ast.CompositeLit); ok {
				reasons = append(reasons, row.Elts[len(row.Elts)-1])
			}
		}
	}
	return reasons
}

// textOf gives the value of a string, or of a constant in the first of the scopes that has it.
func textOf(expression ast.Expr, scopes ...ast.Node) string {
	if literal, ok := expression.(*ast.BasicLit); ok {
		text, _ := strconv.Unquote(literal.Value) // empty for a number
		return text
	}
	for _, scope := range scopes {
		for node := range ast.Preorder(scope) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && spec.Names[0].Name == nameIn(expression) {
				return textOf(spec.Values[0])
			}
		}
	}
	return ""
}
