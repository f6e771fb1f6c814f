//! Variance, correlation and regression, all read off one set of moments.

use datafusion::common::{Result, plan_err};

use super::{Call, Definition, def};
use crate::accumulators::{Moments, MomentsFunction};
use crate::kernel::kernel;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def(
        "var_samp|variance var_pop stddev_samp|stddev|std stddev_pop skewness kurtosis",
        "double",
        |c| {
            let pair = [c.arg(0), c.arg(0)];
            from_moments(c.with_args(pair))
        },
    ),
    def(
        "covar_samp covar_pop corr regr_r2 regr_syy regr_sxy",
        "double double",
        from_moments,
    ),
    def(
        "regr_slope regr_intercept regr_sxx",
        "double double",
        |mut c| {
            c.args.reverse();
            from_moments(c)
        },
    ),
    def("regr_count", "double double", |c| {
        c.sibling("count", c.args.clone())
    }),
    def("regr_avgx", "number number", |c| {
        c.clone()
            .only_where(c.args[0].is_not_null())
            .sibling("avg", [c.arg(1)])
    }),
    def("regr_avgy", "number number", |c| {
        c.clone()
            .only_where(c.args[1].is_not_null())
            .sibling("avg", [c.arg(0)])
    }),
];

fn from_moments(c: Call) -> Result<Value> {
    if c.clauses.distinct {
        return plan_err!(
            "`{}` with DISTINCT is not supported\nhint: take the distinct rows in a subquery",
            c.name
        );
    }
    let name = c.name;
    let moments = c.aggregate(MomentsFunction::udaf(), Moments::data_type())?;
    Ok(kernel(name, vec![moments])
        .rows(move |r| statistic(name, &Moments::read(r.array(0), r.position(0)))))
}

fn statistic(name: &str, m: &Moments) -> Option<f64> {
    let (sample, varies) = (m.count > 1.0, m.xx != 0.0);
    match name {
        _ if m.count == 0.0 => None,
        "var_pop" => Some(m.xx / m.count),
        "var_samp" => sample.then(|| m.xx / (m.count - 1.0)),
        "stddev_pop" => Some((m.xx / m.count).sqrt()),
        "stddev_samp" => sample.then(|| (m.xx / (m.count - 1.0)).sqrt()),
        "skewness" => varies.then(|| m.count.sqrt() * m.xxx / (m.xx * m.xx * m.xx).sqrt()),
        "kurtosis" => varies.then(|| m.count * m.xxxx / (m.xx * m.xx) - 3.0),
        "covar_pop" => Some(m.xy / m.count),
        "covar_samp" => sample.then(|| m.xy / (m.count - 1.0)),
        "corr" => (m.cx * m.cy != 0.0).then(|| m.xy / (m.cx * m.cy).sqrt()),
        "regr_slope" => varies.then(|| m.xy / m.xx),
        "regr_intercept" => varies.then(|| m.mean_y - m.xy / m.xx * m.mean_x),
        "regr_r2" if m.cx == 0.0 => (m.cy != 0.0).then_some(1.0),
        "regr_r2" => statistic("corr", m).map(|corr| corr * corr),
        "regr_sxx" | "regr_syy" => Some(m.xx),
        _ => Some(m.xy),
    }
}
