package session

import "github.com/ort-cl/ort_cl/core/sym"

// place gives every tensor its region for this run.
func (l *Lane) place(in *instance, env sym.Env, inputs []*Value, outputs []Output) error {
	for i, h := range in.homes {
		region := h.constant
		if h.input >= 0 {
			region = inputs[h.input].Region
		} else if h.output >= 0 {
			region = outputs[h.output].Into.Region
		}
		in.frame.Places[i], in.needs[i] = region, 0
		if region.Buffer == nil {
			in.needs[i] = in.plan.Tensors[i].Needs(env)
		}
	}
	return l.scratch.Place(in.plan, &in.placement, in.needs, in.frame.Places)
}
