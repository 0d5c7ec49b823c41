package ir

// Add returns e + x.
func (e Expr) Add(x any) Expr { return e.Apply(Add, x) }

// Sub returns e - x.
func (e Expr) Sub(x any) Expr { return e.Apply(Sub, x) }

// Mul returns e * x.
func (e Expr) Mul(x any) Expr { return e.Apply(Mul, x) }

// Div returns e / x.
func (e Expr) Div(x any) Expr { return e.Apply(Div, x) }

// Rem returns the remainder of e / x.
func (e Expr) Rem(x any) Expr { return e.Apply(Rem, x) }

// Equal returns e == x.
func (e Expr) Equal(x any) Expr { return e.Apply(Equal, x) }

// Less returns e < x.
func (e Expr) Less(x any) Expr { return e.Apply(Less, x) }

// AtMost returns e <= x.
func (e Expr) AtMost(x any) Expr { return e.Apply(AtMost, x) }

// AtLeast returns e >= x.
func (e Expr) AtLeast(x any) Expr { return Literal(e.Type(), x).AtMost(e) }

// And returns e & x.
func (e Expr) And(x any) Expr { return e.Apply(And, x) }

// Within returns 0 <= e < size.
func (e Expr) Within(size any) Expr { return e.AtLeast(0).And(e.Less(size)) }

// Greater returns e > x.
func (e Expr) Greater(x any) Expr { return Literal(e.Type(), x).Less(e) }

// Or returns e | x.
func (e Expr) Or(x any) Expr { return e.Apply(Or, x) }

// Not negates a bool.
func (e Expr) Not() Expr { return e.Apply(Xor, true) }

// Neg returns -e.
func (e Expr) Neg() Expr { return e.Apply(Neg) }

// Abs returns |e|.
func (e Expr) Abs() Expr { return e.Apply(Abs) }

// Min returns the smaller of e and x, or NaN if either is.
func (e Expr) Min(x any) Expr { return e.Apply(Min, x) }

// Max returns the larger of e and x, or NaN if either is.
func (e Expr) Max(x any) Expr { return e.Apply(Max, x) }

// Clamp limits e to a range. NaN stays NaN.
func (e Expr) Clamp(low, high any) Expr { return e.Max(low).Min(high) }

// IsNaN returns e != e.
func (e Expr) IsNaN() Expr {
	if !e.Type().IsFloat() {
		return Literal(Truth, false)
	}
	return e.Apply(Equal, e).Not()
}

// Like returns x, which is an Expr or anything that Literal takes, in e's type.
func (e Expr) Like(x any) Expr { return Literal(e.Type(), x).Cast(e.Type()) }
