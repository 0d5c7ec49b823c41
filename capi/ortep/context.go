package ortep

// #include "bridge.h"
import "C"

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// An EPContext node stands for a partition in a saved model. Its context is an ONNX model of that partition, whose
// metadata has the version of this format, the digest that the node repeats, and the compiled programs.
const (
	contextOp, contextDomain = "EPContext", "com.microsoft"
	contextVersion           = "1"
	versionKey, digestKey    = "ort_cl.context.version", "ort_cl.context.digest"
)

// Protobuf's limit is 2 GiB, and the programs need room too.
const largestEmbedded = 1900 << 20

// contextSettings are a session's configuration entries for EPContext models.
type contextSettings struct {
	saving, embedding bool
	// path is that of the model with the EPContext nodes, if it was given.
	path, namePrefix string
}

func contextSettingsOf(config map[string]string) contextSettings {
	return contextSettings{
		saving: config["ep.context_enable"] == "1", embedding: config["ep.context_embed_mode"] == "1",
		path: config["ep.context_file_path"], namePrefix: config["ep.context_node_name_prefix"],
	}
}

func isOwnContext(node ref) bool {
	return getText(C.OrtApi_Node_GetOperatorType, node) == contextOp && getText(C.OrtApi_Node_GetDomain, node) == contextDomain &&
		contextAttribute(node, "source").String == C.PROVIDER_NAME
}

// contextAttribute returns an attribute, which is zero if the node lacks it.
func contextAttribute(node ref, name string) *onnx.Attribute {
	for _, attribute := range list(C.OrtApi_Node_GetNumAttributes, C.OrtApi_Node_GetAttributes, node) {
		if getText(C.OrtApi_OpAttr_GetName, attribute) == name {
			return translateAttribute(attribute, get[int32](C.OrtApi_OpAttr_GetType, attribute))
		}
	}
	return &onnx.Attribute{}
}

// open returns the model that an EPContext node of the model at modelPath stands for.
func (s contextSettings) open(node ref, modelPath string) *onnx.Model {
	defer onnx.Locate(func() string { return fmt.Sprintf("EPContext node %q", getText(C.OrtApi_Node_GetName, node)) })
	var model *onnx.Model
	switch context, beside := contextAttribute(node, "ep_cache_context").String, cmp.Or(modelPath, s.path); {
	case contextAttribute(node, "embed_mode").Int != 0:
		model = must(onnx.Parse([]byte(context), ""))
	case !filepath.IsLocal(context):
		status.Throw(status.InvalidGraph, "its file %q is outside the model's folder; the path must be relative, and stay inside", context)
	case beside == "":
		status.Throw(status.InvalidArgument, "it needs the file %q, but the model came from memory; set ep.context_file_path to its path", context)
	default:
		model = must(onnx.Open(filepath.Join(filepath.Dir(beside), context)))
	}
	var problem string
	switch version := model.Metadata[versionKey]; {
	case version != contextVersion:
		problem = fmt.Sprintf("its context has the format %q, and this ort_cl reads %q", version, contextVersion)
	case model.Metadata[digestKey] != contextAttribute(node, "notes").String:
		problem = "its context was saved with another model"
	case len(model.Graph.Inputs) != len(inputsOf(node)) || len(model.Graph.Outputs) != len(outputsOf(node)):
		problem = "its inputs and outputs aren't those of its context"
	default:
		return model
	}
	model.Close()
	panic(status.Errorf(status.InvalidGraph, "%s; compile the original model again", problem))
}

// save returns a new EPContext node for the fused node of a partition of the model at modelPath.
func (s contextSettings) save(model *onnx.Model, programs map[string]string, fusedNode ref, modelPath string) ref {
	saved := &onnx.Model{Graph: model.Graph, Opsets: model.Opsets}
	digest, size := sha256.New(), 0
	for _, piece := range saved.EncodeInPieces(nil) {
		digest.Write(piece)
		size += len(piece)
	}
	id := hex.EncodeToString(digest.Sum(nil))
	programs[versionKey], programs[digestKey] = contextVersion, id
	saved.Metadata = programs
	name := s.namePrefix + getText(C.OrtApi_Node_GetName, fusedNode)
	var context []byte
	embedMode := int64(0)
	if s.embedding {
		if size > largestEmbedded {
			status.Throw(status.InvalidArgument, "a partition of %d bytes is too large to embed; set ep.context_embed_mode to 0", size)
		}
		context, embedMode = saved.Encode(nil), 1
	} else {
		path := s.fileFor(id, modelPath)
		status.Check(writeWhole(path, saved.EncodeInPieces(nil)))
		context = []byte(filepath.Base(path))
	}
	status.Check(model.CheckFiles())

	attributes := []ref{get[ref](C.OrtApi_CreateOpAttr, "embed_mode", &embedMode, 1, C.k_ORT_OP_ATTR_INT)}
	for _, a := range []struct {
		name  string
		value []byte
	}{{"ep_cache_context", context}, {"source", []byte(C.PROVIDER_NAME)}, {"partition_name", []byte(name)}, {"notes", []byte(id)}} {
		attributes = append(attributes, get[ref](C.OrtApi_CreateOpAttr, a.name, a.value, len(a.value), C.k_ORT_OP_ATTR_STRING))
	}
	inputs, outputs := nameArray(inputsOf(fusedNode)), nameArray(outputsOf(fusedNode))
	defer func() { // ORT clears the entries that it has released itself.
		for _, attribute := range present(attributes) {
			invoke(C.OrtApi_ReleaseOpAttr, attribute)
		}
	}()
	return get[ref](C.OrtModelEditorApi_CreateNode, contextOp, contextDomain, getText(C.OrtApi_Node_GetName, fusedNode),
		inputs, len(inputs), outputs, len(outputs), attributes, len(attributes))
}

// fileFor names a context for its content, so that saving one model never spoils another that is in the same folder.
func (s contextSettings) fileFor(id, modelPath string) string {
	beside := cmp.Or(s.path, modelPath)
	if beside == "" {
		status.Throw(status.InvalidArgument, "a model in memory gives no folder for its contexts; set ep.context_file_path, or ep.context_embed_mode to 1")
	}
	return fmt.Sprintf("%s_opencl_%.12s.bin", strings.TrimSuffix(beside, filepath.Ext(beside)), id)
}

// nameArray returns ORT's own strings.
func nameArray(values []ref) []ref {
	names := slices.Clone(values)
	for i, value := range values {
		names[i] = get[ref](C.OrtApi_GetValueInfoName, value)
	}
	return names
}

// writeWhole replaces a file by renaming, since a session may have the old one mapped.
func writeWhole(path string, content [][]byte) error {
	unfinished := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	file, err := os.Create(unfinished)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	for _, piece := range content {
		_, _ = buffered.Write(piece) // Flush reports it.
	}
	err = errors.Join(buffered.Flush(), file.Close())
	if err == nil {
		err = system.Replace(unfinished, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(unfinished))
	}
	return nil
}
