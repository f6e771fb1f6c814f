//! Variance, correlation and regression, all read off one set of moments.

use datafusion::common::{Result, exec_err};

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
    def("covar_samp covar_pop corr", "double double", from_moments),
    def(
        "regr_slope regr_intercept regr_r2 regr_sxx regr_syy regr_sxy",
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
        return datafusion::common::plan_err!(
            "`{}` with DISTINCT is not supported\nhint: take the distinct rows in a subquery",
            c.name
        );
    }
    let name = c.name;
    let moments = c.aggregate(MomentsFunction::udaf(), Moments::data_type())?;
    Ok(kernel(name, vec![moments])
        .rows(move |r| statistic(name, &Moments::read(r.array(0), r.position(0)))))
}

fn statistic(name: &str, m: &Moments) -> Result<Option<f64>> {
    let (sample, varies) = (m.count > 1.0, m.xx != 0.0);
    Ok(match name {
        _ if m.count == 0.0 => None,
        "var_pop" => Some(m.xx / m.count),
        "var_samp" => sample.then(|| m.xx / (m.count - 1.0)),
        "stddev_pop" => Some((m.xx / m.count).sqrt()),
        "stddev_samp" => sample.then(|| (m.xx / (m.count - 1.0)).sqrt()),
        "skewness" => varies.then(|| m.count.sqrt() * m.xxx / (m.xx * m.xx * m.xx).sqrt()),
        "kurtosis" => varies.then(|| m.count * m.xxxx / (m.xx * m.xx) - 3.0),
        "covar_pop" => Some(m.xy / m.count),
        "covar_samp" => sample.then(|| m.xy / (m.count - 1.0)),
        "corr" if sample && m.xx * m.yy == 0.0 => {
            return exec_err!("division by zero in `corr`, as one side never varies");
        }
        "corr" => sample.then(|| m.xy / (m.xx * m.yy).sqrt()),
        "regr_slope" => varies.then(|| m.xy / m.xx),
        "regr_intercept" => varies.then(|| m.mean_y - m.xy / m.xx * m.mean_x),
        "regr_r2" => varies.then(|| {
            if m.yy == 0.0 {
                1.0
            } else {
                m.xy * m.xy / (m.xx * m.yy)
            }
        }),
        "regr_sxx" => Some(m.xx),
        "regr_syy" => Some(m.yy),
        _ => Some(m.xy),
    })
}
