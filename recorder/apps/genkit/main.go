// Genkit for Go: a flow around one call of Generate, which runs the tool loop.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
	"github.com/firebase/genkit/go/plugins/compat_oai"
	"github.com/openai/openai-go/option"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/trace"
)

type object = map[string]any

var job struct {
	URL       string
	Scenarios []string
	Script    struct {
		Main struct {
			Name, Prompt, OpenAI string
			Tools                []string
		}
		Tools     map[string]struct{ Doc string }
		Scenarios map[string][]struct{ User string }
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func control(what string, body object) (reply object) {
	response := must(http.Post(job.URL+"/control/"+what, "application/json", bytes.NewReader(must(json.Marshal(body)))))
	defer response.Body.Close()
	must(0, json.NewDecoder(response.Body).Decode(&reply))
	return reply
}

func scriptedTool(g *genkit.Genkit, name string) ai.ToolRef {
	run := func(_ *ai.ToolContext, args any) (any, error) {
		reply := control("tool", object{"name": name, "args": args})
		time.Sleep(time.Duration(reply["sleep"].(float64) * float64(time.Second)))
		if message, failed := reply["error"].(string); failed {
			return nil, errors.New(message)
		}
		return reply["result"], nil
	}
	return genkit.DefineTool(g, name, job.Script.Tools[name].Doc, run, ai.WithInputSchema(object{"type": "object"}))
}

func main() {
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[1])), &job))
	ctx, agent := context.Background(), job.Script.Main
	provider := trace.NewTracerProvider(
		trace.WithBatcher(must(otlptracehttp.New(ctx)), trace.WithBatchTimeout(100*time.Millisecond)))
	otel.SetTracerProvider(provider)
	plugin := &compat_oai.OpenAICompatible{
		Provider: "openai", APIKey: "fake-key", BaseURL: job.URL + "/v1", Opts: []option.RequestOption{option.WithMaxRetries(0)},
	}
	g := genkit.Init(ctx, genkit.WithPlugins(plugin))
	var tools []ai.ToolRef
	for _, name := range agent.Tools {
		tools = append(tools, scriptedTool(g, name))
	}

	var history []*ai.Message
	var streams bool
	flow := genkit.DefineFlow(g, agent.Name, func(ctx context.Context, question string) (string, error) {
		options := []ai.GenerateOption{
			ai.WithModelName("openai/" + agent.OpenAI), ai.WithTools(tools...), ai.WithMaxTurns(10),
			ai.WithMessages(append(history, ai.NewUserTextMessage(question))...),
		}
		if streams {
			options = append(options, ai.WithStreaming(func(context.Context, *ai.ModelResponseChunk) error { return nil }))
		}
		response, err := genkit.Generate(ctx, g, options...)
		if err != nil {
			return "", err
		}
		history = response.History()
		return response.Text(), nil
	})

	for _, scenario := range job.Scenarios {
		control("begin", object{"scenario": scenario, "session": "no-session", "style": object{}})
		history, streams = []*ai.Message{ai.NewSystemTextMessage(agent.Prompt)}, strings.HasPrefix(scenario, "streaming")
		for index, turn := range job.Script.Scenarios[scenario] {
			control("turn", object{"index": index})
			if answer, err := flow.Run(ctx, turn.User); err != nil {
				control("turn_end", object{"answer": nil, "error": err.Error()})
			} else {
				control("turn_end", object{"answer": answer, "error": nil})
			}
		}
		must(0, provider.ForceFlush(ctx))
		control("end", object{})
	}
}
