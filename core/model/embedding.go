package model

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// Models that also take images keep the embedding of tokens in a graph of its own, beside the decoder and of its variant.
const mergedDecoder, embeddingGraph = "decoder_model_merged", "embed_tokens"

// embeddingBeside returns the name of that graph, or "" for a file that isn't such a decoder.
func embeddingBeside(decoder string) string {
	at := strings.LastIndex(decoder, mergedDecoder)
	if at < 0 || strings.ContainsAny(decoder[at:], `/\`) {
		return ""
	}
	return decoder[:at] + embeddingGraph + decoder[at+len(mergedDecoder):]
}

// openDecoder returns a model that takes tokens.
func openDecoder(path string) *onnx.Model {
	decoder, file := must(onnx.Open(path)), embeddingBeside(path)
	takes := func(name string) bool { return slices.ContainsFunc(decoder.Graph.Inputs, named(name)) }
	if file == "" || !takes("inputs_embeds") {
		return decoder
	}
	embedding, err := onnx.Open(file)
	if err != nil {
		decoder.Close()
		status.Throw(status.CodeOf(err), "%s takes inputs_embeds, so it needs %s beside it: %w", path, filepath.Base(file), err)
	}
	decoder.TakeFiles(embedding)
	// As a function, it keeps its own names and its own versions of the operators.
	from, into := embedding.Graph, decoder.Graph
	f := &onnx.Function{Operator: onnx.Operator{Domain: ownDomain, Name: "EmbedTokens"}, Nodes: from.Nodes, Opsets: embedding.Opsets}
	call := &onnx.Node{Name: embeddingGraph, Domain: f.Domain, Op: f.Name}
	for _, input := range from.Inputs {
		f.Inputs, call.Inputs = append(f.Inputs, input.Name), append(call.Inputs, input.Name)
		if !takes(input.Name) {
			into.Inputs = append(into.Inputs, input)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(from.Initializers)) {
		outer := embeddingGraph + ":" + name
		f.Inputs, call.Inputs, into.Initializers[outer] = append(f.Inputs, name), append(call.Inputs, outer), from.Initializers[name]
	}
	for _, output := range from.Outputs {
		if takes(output.Name) {
			f.Outputs, into.Inputs = append(f.Outputs, output.Name), slices.DeleteFunc(into.Inputs, named(output.Name))
		}
	}
	call.Outputs, into.Nodes = f.Outputs, slices.Insert(into.Nodes, 0, call)
	maps.Copy(embedding.Functions, decoder.Functions)
	decoder.Functions = embedding.Functions
	decoder.Functions[f.Operator], decoder.Opsets[ownDomain] = f, 1
	return decoder
}

func named(name string) func(onnx.ValueInfo) bool {
	return func(info onnx.ValueInfo) bool { return info.Name == name }
}
