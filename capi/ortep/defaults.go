package ortep

import "github.com/ort-cl/ort_cl/core/onnx"

// ORT fills in each attribute's default, and its own operators gain attributes without a change of version. Those here
// turn on features that the engine lacks. At these values the model never mentioned them, or needn't have.
var unusedFeatures = map[string]map[string]any{
	"com.microsoft.GroupQueryAttention": {
		"causal": int64(1), "k_quant_type": "NONE", "qk_norm_epsilon": float32(1e-6), "qk_output": int64(0),
		"sliding_window_cache": int64(0), "v_quant_type": "NONE",
	},
	"com.microsoft.MatMulNBits": {"weight_prepacked": int64(0)},
}

func isUnusedFeature(node *onnx.Node, a *onnx.Attribute) bool {
	value, listed := unusedFeatures[node.Domain+"."+node.Op][a.Name]
	return listed && value == map[onnx.AttributeKind]any{onnx.KindInt: a.Int, onnx.KindFloat: a.Float, onnx.KindString: a.String}[a.Kind]
}
