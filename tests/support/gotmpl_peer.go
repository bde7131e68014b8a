// Does what tests/unit/gotmpl_client.c does, with Go's own text/template.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"
	"text/template"
)

// withInts turns whole numbers into ints, as the fields of a Go record would be.
func withInts(value any) any {
	switch typed := value.(type) {
	case float64:
		if typed == float64(int(typed)) {
			return int(typed)
		}
	case []any:
		for i := range typed {
			typed[i] = withInts(typed[i])
		}
	case map[string]any:
		for key := range typed {
			typed[key] = withInts(typed[key])
		}
	}
	return value
}

func main() {
	var request struct {
		Data      any
		Templates []string
	}
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		log.Fatal(err)
	}
	results := make([]any, len(request.Templates))
	for i, text := range request.Templates {
		var out strings.Builder
		parsed, err := template.New("t").Option("missingkey=error").Parse(text)
		if err == nil && parsed.Execute(&out, withInts(request.Data)) == nil {
			results[i] = out.String()
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
		log.Fatal(err)
	}
}
