//! The `math` package. Special cases, such as NaN and signed zeros, are those of Go's package of that name.

use std::f64::consts;

use arrow::buffer::BooleanBuffer;

use crate::diagnostic::{Error, Result};
use crate::eval::{Builtin, Package};
use crate::expr::{Primitive, Side, zip};
use crate::frame::Data;
use crate::value::{Arguments, Record, Value};

pub(crate) static PACKAGE: Package = Package::new(
    "math",
    "Mathematical constants and functions.",
    || [constants, of_one_float, of_two_floats, others].iter().flat_map(|declare| declare()).collect(),
    "",
);

/// Bessel functions take time in proportion to their order.
const MAX_BESSEL_ORDER: i64 = 1_000_000;

fn constants() -> Vec<Builtin> {
    let float = |name, help, value: f64| Builtin::constant(name, "float", help, value);
    let phi = (1.0 + 5f64.sqrt()) / 2.0;
    vec![
        float("pi", "A circle's circumference over its diameter.", consts::PI),
        float("e", "The base of natural logarithms.", consts::E),
        float("phi", "The golden ratio.", phi),
        float("sqrt2", "The square root of 2.", consts::SQRT_2),
        float("sqrte", "The square root of e.", 1.648_721_270_700_128_2),
        float("sqrtpi", "The square root of pi.", 1.772_453_850_905_516),
        float("sqrtphi", "The square root of the golden ratio.", 1.272_019_649_514_069),
        float("ln2", "The natural logarithm of 2.", consts::LN_2),
        float("log2e", "The base-2 logarithm of e.", consts::LOG2_E),
        float("ln10", "The natural logarithm of 10.", consts::LN_10),
        float("log10e", "The base-10 logarithm of e.", consts::LOG10_E),
        float("maxfloat", "The largest finite float.", f64::MAX),
        float("smallestNonzeroFloat", "The smallest float above zero.", f64::from_bits(1)),
        Builtin::constant("maxint", "int", "The largest integer.", i64::MAX),
        Builtin::constant("minint", "int", "The lowest integer.", i64::MIN),
        Builtin::constant("maxuint", "uint", "The largest unsigned integer.", u64::MAX),
    ]
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn map_floats<F: Fn(f64) -> f64>(values: &[f64], function: F) -> Vec<f64> {
    let mut results = values.to_vec();
    for value in &mut results {
        *value = function(*value);
    }
    results
}

fn unary(name: &'static str, help: &'static str, f: impl Fn(f64) -> f64 + Copy + Send + Sync + 'static) -> Builtin {
    Builtin::scalar(name, "(x: float) => float", help, move |it| Ok(f(it.get("x")?).into())).kernel(move |operands| {
        let Data::Float(values) = operands.array("x")?.data() else { return None };
        Some(map_floats(values, f).into())
    })
}

fn of_one_float() -> Vec<Builtin> {
    // These cost far more than a call, so they share one loop.
    let called = |name, help, function: fn(f64) -> f64| unary(name, help, function);
    vec![
        unary("abs", "The absolute value of `x`.", f64::abs).with(|it| it.primitive = Some(Primitive::Abs)),
        unary("ceil", "The least whole number that is not below `x`.", f64::ceil),
        unary("floor", "The greatest whole number that is not above `x`.", f64::floor),
        unary("round", "The nearest whole number. Halves go away from zero.", f64::round),
        unary("roundtoeven", "The nearest whole number. Halves go to the even one.", f64::round_ties_even),
        unary("sqrt", "The square root of `x`.", f64::sqrt).with(|it| it.primitive = Some(Primitive::Sqrt)),
        unary("trunc", "`x` without its fraction.", f64::trunc),
        called("acos", "The arccosine of `x`, in radians.", f64::acos),
        called("acosh", "The inverse hyperbolic cosine of `x`.", libm::acosh),
        called("asin", "The arcsine of `x`, in radians.", f64::asin),
        called("asinh", "The inverse hyperbolic sine of `x`.", libm::asinh),
        called("atan", "The arctangent of `x`, in radians.", f64::atan),
        called("atanh", "The inverse hyperbolic tangent of `x`.", libm::atanh),
        called("cbrt", "The cube root of `x`.", f64::cbrt),
        called("cos", "The cosine of `x` radians.", f64::cos),
        called("cosh", "The hyperbolic cosine of `x`.", f64::cosh),
        called("erf", "The error function of `x`.", libm::erf),
        called("erfc", "One minus the error function of `x`.", libm::erfc),
        called("erfcinv", "The inverse of `erfc`.", |x| erfinv(1.0 - x)),
        called("erfinv", "The inverse of `erf`.", erfinv),
        called("exp", "e to the power `x`.", f64::exp),
        called("exp2", "2 to the power `x`.", f64::exp2),
        called("expm1", "e to the power `x`, minus 1. It stays accurate near zero.", f64::exp_m1),
        called("gamma", "The gamma function of `x`.", libm::tgamma),
        called("j0", "The Bessel function of the first kind and order 0.", libm::j0),
        called("j1", "The Bessel function of the first kind and order 1.", libm::j1),
        called("log", "The natural logarithm of `x`.", f64::ln),
        called("log10", "The base-10 logarithm of `x`.", f64::log10),
        called("log1p", "The natural logarithm of 1 plus `x`. It stays accurate near zero.", f64::ln_1p),
        called("log2", "The base-2 logarithm of `x`.", f64::log2),
        called("logb", "The binary exponent of `x`.", |x| match x {
            0.0 => f64::NEG_INFINITY,
            _ if x.is_finite() => libm::ilogb(x).into(),
            _ => x.abs(),
        }),
        called("sin", "The sine of `x` radians.", f64::sin),
        called("sinh", "The hyperbolic sine of `x`.", f64::sinh),
        called("tan", "The tangent of `x` radians.", f64::tan),
        called("tanh", "The hyperbolic tangent of `x`.", f64::tanh),
        called("y0", "The Bessel function of the second kind and order 0.", libm::y0),
        called("y1", "The Bessel function of the second kind and order 1.", libm::y1),
    ]
}

/// Refines a closed-form estimate by Newton's method.
fn erfinv(x: f64) -> f64 {
    let size = x.abs();
    if size == 1.0 || size == 0.0 {
        return x / (1.0 - size);
    }
    const SHAPE: f64 = 0.147;
    let log = (-size * size).ln_1p();
    let middle = 2.0 / (consts::PI * SHAPE) + log / 2.0;
    let estimate = ((middle * middle - log / SHAPE).sqrt() - middle).abs().sqrt();
    let refine = |y: f64, _| {
        let excess = if size < 0.5 { libm::erf(y) - size } else { (1.0 - size) - libm::erfc(y) };
        y - excess / (consts::FRAC_2_SQRT_PI * (-y * y).exp())
    };
    (0..6).fold(estimate, refine).copysign(x)
}

fn binary(
    name: &'static str,
    (signature, a, b): (&'static str, &'static str, &'static str),
    help: &'static str,
    f: impl Fn(f64, f64) -> f64 + Copy + Send + Sync + 'static,
) -> Builtin {
    Builtin::scalar(name, signature, help, move |it| Ok(f(it.get(a)?, it.get(b)?).into()))
        .kernel(move |it| Some(zip(Side::floats(it.get(a)?)?, Side::floats(it.get(b)?)?, f).into()))
}

fn of_two_floats() -> Vec<Builtin> {
    const XY: (&str, &str, &str) = ("(x: float, y: float) => float", "x", "y");
    let called = |name, parameters, help, function: fn(f64, f64) -> f64| binary(name, parameters, help, function);
    vec![
        binary("mMax", XY, "The larger of `x` and `y`.", larger),
        binary("mMin", XY, "The smaller of `x` and `y`.", |x, y| -larger(-x, -y)),
        called(
            "atan2",
            ("(y: float, x: float) => float", "y", "x"),
            "The angle of (`x`, `y`), in radians.",
            f64::atan2,
        ),
        called("copysign", XY, "The size of `x` with the sign of `y`.", f64::copysign),
        called("dim", XY, "`x - y`, or 0 if that is negative.", |x, y| if x - y <= 0.0 { 0.0 } else { x - y }),
        called(
            "hypot",
            ("(p: float, q: float) => float", "p", "q"),
            "The length of the vector (`p`, `q`).",
            f64::hypot,
        ),
        called("mod", XY, "The remainder of `x / y`, with the sign of `x`.", |x, y| x % y),
        called("nextafter", XY, "The float next to `x` in the direction of `y`.", libm::nextafter),
        called("pow", XY, "`x` to the power `y`.", f64::powf),
        called("remainder", XY, "`x` minus the nearest multiple of `y`.", libm::remainder),
    ]
}

/// +Inf beats NaN, NaN beats the rest, and 0 beats -0.
#[inline]
fn larger(x: f64, y: f64) -> f64 {
    let first = x == f64::INFINITY || x > y || (x == y && x.is_sign_positive()) || (x.is_nan() && y != f64::INFINITY);
    if first { x } else { y }
}

fn pair(names: [&str; 2], first: impl Into<Value>, second: impl Into<Value>) -> Result<Value> {
    Ok(names.into_iter().zip([first.into(), second.into()]).collect::<Record>().into())
}

fn is_infinite(value: f64, sign: i64) -> bool {
    (sign >= 0 && value == f64::INFINITY) || (sign <= 0 && value == f64::NEG_INFINITY)
}

fn bessel(it: &Arguments, function: fn(i32, f64) -> f64) -> Result<Value> {
    match it.get::<i64>("n")? {
        order if order.unsigned_abs() <= MAX_BESSEL_ORDER as u64 => Ok(function(order as i32, it.get("x")?).into()),
        order => Err(Error::limit(format!("the order {order} is beyond the limit of {MAX_BESSEL_ORDER}"))),
    }
}

fn others() -> Vec<Builtin> {
    let test = |values: &Data, test: &dyn Fn(f64) -> bool| {
        let Data::Float(values) = values else { return None };
        Some(BooleanBuffer::collect_bool(values.len(), |row| test(values[row])).into())
    };
    vec![
        Builtin::scalar("NaN", "() => float", "The float that is not a number.", |_| Ok(f64::NAN.into())),
        Builtin::scalar("mInf", "(sign: int) => float", "+Inf, or -Inf if `sign` is negative.", |it| {
            Ok(if it.get::<i64>("sign")? < 0 { f64::NEG_INFINITY } else { f64::INFINITY }.into())
        }),
        Builtin::scalar("isNaN", "(f: float) => bool", "Whether `f` is NaN.", |it| {
            Ok(it.get::<f64>("f")?.is_nan().into())
        })
        .kernel(move |it| test(it.array("f")?.data(), &f64::is_nan)),
        Builtin::scalar(
            "isInf",
            "(f: float, sign: int) => bool",
            "Whether `f` is the infinity of that sign. A `sign` of 0 accepts both.",
            |it| Ok(is_infinite(it.get("f")?, it.get("sign")?).into()),
        )
        .kernel(move |it| {
            let sign = it.scalar("sign")?;
            test(it.array("f")?.data(), &|value| is_infinite(value, sign))
        }),
        Builtin::scalar("signbit", "(x: float) => bool", "Whether `x` is negative, or is -0.", |it| {
            Ok(it.get::<f64>("x")?.is_sign_negative().into())
        }),
        Builtin::scalar("float64bits", "(f: float) => uint", "The IEEE 754 bits of `f`.", |it| {
            Ok(it.get::<f64>("f")?.to_bits().into())
        }),
        Builtin::scalar("float64frombits", "(b: uint) => float", "The float with the IEEE 754 bits `b`.", |it| {
            Ok(f64::from_bits(it.get("b")?).into())
        }),
        Builtin::scalar("ilogb", "(x: float) => int", "The binary exponent of `x`, as an integer.", |it| {
            let x: f64 = it.get("x")?;
            Ok(Value::Int(if x.is_nan() { i32::MAX } else { libm::ilogb(x) }.into()))
        }),
        Builtin::scalar("ldexp", "(frac: float, exp: int) => float", "`frac` times 2 to the power `exp`.", |it| {
            Ok(libm::ldexp(it.get("frac")?, it.get::<i64>("exp")?.clamp(-5000, 5000) as i32).into())
        }),
        Builtin::scalar("pow10", "(n: int) => float", "10 to the power `n`.", |it| {
            Ok(format!("1e{}", it.get::<i64>("n")?).parse().unwrap_or(f64::NAN).into())
        }),
        Builtin::scalar(
            "jn",
            "(n: int, x: float) => float",
            "The Bessel function of the first kind and order `n`.",
            |it| bessel(it, libm::jn),
        ),
        Builtin::scalar(
            "yn",
            "(n: int, x: float) => float",
            "The Bessel function of the second kind and order `n`.",
            |it| bessel(it, libm::yn),
        ),
        Builtin::scalar(
            "frexp",
            "(f: float) => {frac: float, exp: int}",
            "Splits `f` into a fraction, from a half up to 1 in size, and a power of two.",
            |it| {
                let (fraction, exponent) = libm::frexp(it.get("f")?);
                pair(["frac", "exp"], fraction, i64::from(exponent))
            },
        ),
        Builtin::scalar(
            "lgamma",
            "(x: float) => {lgamma: float, sign: int}",
            "The natural logarithm of the gamma function's size, and its sign.",
            |it| {
                let (log, sign) = libm::lgamma_r(it.get("x")?);
                pair(["lgamma", "sign"], log, i64::from(sign))
            },
        ),
        Builtin::scalar(
            "modf",
            "(f: float) => {int: float, frac: float}",
            "Splits `f` into a whole number and a fraction, both with its sign.",
            |it| it.get("f").and_then(|f: f64| pair(["int", "frac"], f.trunc(), f.fract().copysign(f))),
        ),
        Builtin::scalar(
            "sincos",
            "(x: float) => {sin: float, cos: float}",
            "The sine and cosine of `x` radians.",
            |it| it.get("x").and_then(|x: f64| pair(["sin", "cos"], x.sin(), x.cos())),
        ),
    ]
}
