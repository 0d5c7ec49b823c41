package lower

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the tables of docs/operators.md")

const (
	page   = "../../docs/operators.md"
	marker = "<!-- The rest is generated: go test ./core/lower -run TestOperatorsPage -update -->\n"
)

func TestOperatorsPage(t *testing.T) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, _ := strings.Cut(string(text), marker)
	switch want := operatorTables(); {
	case *update:
		if err := os.WriteFile(page, []byte(prose+marker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	case tables != want:
		t.Error("docs/operators.md is stale; run this test with -update")
	}
}

func operatorTables() string {
	rows := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(registry)) {
		op, dot := registry[name], strings.LastIndex(name, ".")
		var attributes []string
		for _, attribute := range slices.Sorted(maps.Keys(op.attributes)) {
			if values := op.attributes[attribute]; len(values) > 0 {
				attribute += " (" + strings.Join(values, ", ") + ")"
			}
			attributes = append(attributes, attribute)
		}
		domain := name[:max(dot, 0)]
		row := fmt.Sprintf("| %s | %s | %s |\n", name[dot+1:], strings.Join(attributes, ", "), strings.Join(op.lacks, ", "))
		rows[domain] = append(rows[domain], row)
	}
	var text strings.Builder
	for _, domain := range slices.Sorted(maps.Keys(rows)) {
		title := cmp.Or(domain, fmt.Sprintf("The default domain, to opset %d", newestOpset))
		fmt.Fprintf(&text, "\n## %s\n\nOperators: %d.\n\n| Operator | Attributes | Refused |\n|---|---|---|\n", title, len(rows[domain]))
		text.WriteString(strings.Join(rows[domain], ""))
	}
	return text.String()
}
