//! Small charts of a value over recent runs.

use indicatif::HumanCount;
use maud::{Markup, html};
use pipelines_runtime::Event;

use super::model::state_of;
use crate::cli::output::duration;

pub fn moment(event: &Event) -> String {
    event
        .started_at
        .unwrap_or(event.timestamp)
        .format("%Y-%m-%d %H:%M:%S UTC")
        .to_string()
}

/// A bar for each event, as tall as its share of `top`. The heading has the newest value.
fn bars(
    title: &str,
    events: &[&Event],
    top: f64,
    value: impl Fn(&Event) -> Option<f64>,
    show: impl Fn(f64) -> String,
) -> Markup {
    let newest = events.iter().rev().find_map(|event| value(event));
    html! {
        figure {
            figcaption { span { (title) } b { (newest.map(&show).unwrap_or_default()) } }
            div .bars data-top=(show(top)) { @for event in events {
                @let value = value(event);
                i .(state_of(event)) title={ (moment(event)) ": " (value.map_or(state_of(event).to_owned(), &show)) }
                    style=(format!("height:{:.1}%", 100.0 * value.unwrap_or_default() / top.max(1.0))) {}
            } }
        }
    }
}

pub fn rows_and_time(events: &[&Event]) -> Markup {
    html! {
        (amounts("Rows written", events, |event| event.rows_written, |rows| HumanCount(rows).to_string()))
        (amounts("Time", events, |event| event.duration_ms, duration))
    }
}

fn amounts(
    title: &str,
    events: &[&Event],
    amount: fn(&Event) -> u64,
    show: fn(u64) -> String,
) -> Markup {
    let top = events
        .iter()
        .map(|event| amount(event))
        .max()
        .unwrap_or_default();
    bars(
        title,
        events,
        top as f64,
        |event| Some(amount(event) as f64),
        |value| show(value as u64),
    )
}

pub fn pass_rate(expectation: &str, events: &[&Event]) -> Markup {
    let rate = |event: &Event| {
        let counts = event
            .expectations
            .iter()
            .filter(|count| count.name == expectation);
        let (passed, all) = counts.fold((0, 0), |(passed, all), count| {
            (passed + count.passed, all + count.passed + count.failed)
        });
        (all > 0).then(|| 100.0 * passed as f64 / all as f64)
    };
    // Rounded down, so that 100% means every row.
    bars(
        &format!("Passed {expectation}"),
        events,
        100.0,
        rate,
        |rate| format!("{}%", (rate * 100.0).floor() / 100.0),
    )
}
