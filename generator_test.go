package ortcl_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	ortcl "github.com/ort-cl/ort_cl"
)

func tinyGenerator(t *testing.T) *ortcl.Generator {
	shared := os.Getenv("ORT_CL_SHARED")
	if shared == "" {
		shared = "../shared"
	}
	folder := filepath.Join(shared, "llm", "genai_qwen2_fp32_cpu")
	if _, err := os.Stat(folder); err != nil && os.Getenv("CI") == "" {
		t.Skipf("%v; set ORT_CL_SHARED to the folder of the reference data", err)
	}
	g := must(ortcl.OpenGenerator(folder, nil, ortcl.GeneratorConfig{}))
	t.Cleanup(g.Close)
	return g
}

func readAll(s *ortcl.Stream) (tokens []int32, err error) {
	for {
		token, ok, err := s.Next()
		if !ok {
			return tokens, err
		}
		tokens = append(tokens, token)
	}
}

func TestThreadsShareAGenerator(t *testing.T) {
	g := tinyGenerator(t)
	start := func(ctx context.Context, client, tokens int) *ortcl.Stream {
		return must(g.Start(ctx, []int32{5, 6, int32(client)}, ortcl.Sampling{MaxNewTokens: tokens, Temperature: 1, Seed: uint64(client)}))
	}
	var clients sync.WaitGroup
	alone := make([][]int32, 4)
	for client := range alone {
		alone[client] = must(readAll(start(t.Context(), client, 30)))
	}
	for client, want := range alone {
		clients.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			dropped, kept := start(ctx, client, 200), start(t.Context(), client, 30)
			cancel()
			if got, err := readAll(kept); !slices.Equal(got, want) || must(kept.FinishReason()) != ortcl.FinishedLength {
				t.Errorf("got %v and %v, want %v", got, err, want)
			}
			if _, err := readAll(dropped); ortcl.CodeOf(err) != ortcl.Cancelled {
				t.Errorf("a cancelled stream ended with %v", err)
			}
		})
	}
	clients.Wait()

	waiting := must(g.Start(t.Context(), []int32{5}, ortcl.Sampling{Constrained: true}))
	g.Close()
	if _, err := readAll(waiting); err == nil || err.Error() != "the generator is closed" {
		t.Errorf("after closing, got %v", err)
	}
}
