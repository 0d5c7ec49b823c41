package model

import (
	"cmp"
	"math"
	"slices"
)

// ropeKeys are those of a config's rope_scaling, and of rope_parameters, which replaced it in transformers 5.
type ropeKeys struct {
	Type        string  `json:"rope_type"`
	OldType     string  `json:"type"`
	Theta       float64 `json:"rope_theta"`
	RotaryShare float64 `json:"partial_rotary_factor"`
	Factor      float64 `json:"factor"`
	Trained     int     `json:"original_max_position_embeddings"`
	Gain        float64 `json:"attention_factor"`

	LowTurns  float64 `json:"low_freq_factor"`
	HighTurns float64 `json:"high_freq_factor"`

	FastTurns float64 `json:"beta_fast"`
	SlowTurns float64 `json:"beta_slow"`
	Truncate  *bool   `json:"truncate"`
	MScale    float64 `json:"mscale"`
	MScaleAll float64 `json:"mscale_all_dim"`

	ShortFactors []float64 `json:"short_factor"`
	LongFactors  []float64 `json:"long_factor"`
}

// ropeByKind holds the keys themselves, or a set for each kind of layer.
type ropeByKind struct {
	ropeKeys
	Full    *ropeKeys `json:"full_attention"`
	Sliding *ropeKeys `json:"sliding_attention"`
}

func (k ropeKeys) kind() string { return cmp.Or(k.Type, k.OldType, "default") }

// A rope turns pair i of a head by its position times frequencies[i], and multiplies it by gain.
type rope struct {
	frequencies []float64
	gain        float64
	// longer, if set, takes over for the whole of a sequence that has more than trained tokens.
	longer  *rope
	trained int
}

// rope follows whichever of the two sections scales. People add rope_scaling to configs that have rope_parameters.
func (c *config) rope(parameters, scaling *ropeKeys, theta float64, a *architecture) *rope {
	keys, other := valueOr(scaling, ropeKeys{}), valueOr(parameters, ropeKeys{})
	if keys.kind() == "default" {
		keys, other = other, keys
	}
	keys.Theta, keys.Trained = cmp.Or(keys.Theta, other.Theta, theta), cmp.Or(c.TrainedContext, keys.Trained, other.Trained)
	width := int(float64(a.headSize) * cmp.Or(keys.RotaryShare, other.RotaryShare, c.RotaryShare, 1))
	if c.turnsWholeHeads && keys.kind() == "default" {
		width = a.headSize
	}
	if !(keys.Theta > 1) || width < 2 || width > a.headSize || width%2 != 0 {
		invalid("RoPE can't turn %d of a head's %d elements with a rope_theta of %v", width, a.headSize, keys.Theta)
	}
	r := &rope{frequencies: make([]float64, width/2), gain: 1}
	for i := range r.frequencies {
		r.frequencies[i] = math.Pow(keys.Theta, -2*float64(i)/float64(width))
	}
	need := func(key string, value float64) float64 {
		if !(value > 0) {
			invalid("%s rope scaling needs the key %q, above 0", keys.kind(), key)
		}
		return value
	}
	if keys.kind() == "yarn" && keys.ShortFactors != nil { // The first Phi-3 configs call it that.
		keys.Type = "longrope"
	}
	switch keys.kind() {
	case "default", "dynamic": // Dynamic scaling only starts past the context.
	case "linear":
		r.slow(need("factor", keys.Factor), func(int) float64 { return 0 })
	case "llama3":
		factor, trained := need("factor", keys.Factor), need("original_max_position_embeddings", float64(keys.Trained))
		low, high := need("low_freq_factor", keys.LowTurns), need("high_freq_factor", keys.HighTurns)
		r.slow(factor, func(i int) float64 { return (r.frequencies[i]*trained/(2*math.Pi) - low) / max(high-low, 1e-9) })
	case "yarn":
		trained := cmp.Or(keys.Trained, c.Context)
		r.yarn(keys, need("factor", keys.Factor), trained)
		// Model cards have people add this scaling for a longer context, and change nothing else.
		a.context = max(a.context, int(min(keys.Factor*float64(max(trained, 0)), maxSize, float64(maxAngles/a.headSize))))
	case "longrope", "su":
		trained := need("original_max_position_embeddings", float64(keys.Trained))
		r.gain = cmp.Or(keys.Gain, math.Sqrt(1+math.Log(max(cmp.Or(keys.Factor, float64(c.Context)/trained), 1))/math.Log(max(trained, 2))))
		if a.context > keys.Trained {
			r.longer, r.trained = &rope{frequencies: slices.Clone(r.frequencies), gain: r.gain}, keys.Trained
			r.longer.divide("long_factor", keys.LongFactors)
		}
		r.divide("short_factor", keys.ShortFactors)
	default:
		unsupported("rope scaling of type %q isn't supported; the supported types are linear, dynamic, llama3, yarn and longrope", keys.kind())
	}
	return r
}

// slow keeps each frequency where kept is 1, and divides it by factor where kept is 0.
func (r *rope) slow(factor float64, kept func(pair int) float64) {
	for i := range r.frequencies {
		share := min(max(kept(i), 0), 1)
		r.frequencies[i] *= share + (1-share)/factor
	}
}

func (r *rope) divide(key string, factors []float64) {
	if len(factors) != len(r.frequencies) {
		invalid("%s has %d entries, want %d", key, len(factors), len(r.frequencies))
	}
	for i, factor := range factors {
		if !(factor > 0) {
			invalid("%s has %v, want numbers above 0", key, factor)
		}
		r.frequencies[i] /= factor
	}
}

func (r *rope) yarn(keys ropeKeys, factor float64, trained int) {
	width := float64(2 * len(r.frequencies))
	pairThatTurns := func(turns float64) float64 {
		return width * math.Log(float64(trained)/(turns*2*math.Pi)) / (2 * math.Log(keys.Theta))
	}
	first, last := pairThatTurns(cmp.Or(keys.FastTurns, 32)), pairThatTurns(cmp.Or(keys.SlowTurns, 1))
	if valueOr(keys.Truncate, true) {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, width-1)
	r.slow(factor, func(i int) float64 { return 1 - (float64(i)-first)/max(last-first, 1e-3) })

	gain := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }
	r.gain = gain(1)
	if keys.MScale != 0 && keys.MScaleAll != 0 {
		r.gain = gain(keys.MScale) / gain(keys.MScaleAll)
	}
	r.gain = cmp.Or(keys.Gain, r.gain)
}

// tables returns the cosines and the sines, each [context, pairs].
func (r *rope) tables(context int) (cosines, sines []float32) {
	count := context * len(r.frequencies)
	cosines, sines = make([]float32, 0, count), make([]float32, 0, count)
	for position := range context {
		for _, frequency := range r.frequencies {
			sine, cosine := math.Sincos(float64(position) * frequency)
			cosines, sines = append(cosines, float32(r.gain*cosine)), append(sines, float32(r.gain*sine))
		}
	}
	return cosines, sines
}
