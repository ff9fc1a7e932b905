//! Draws a chart as SVG. No text from outside enters a drawing: the page adds the lines' names.

use health::show;
use plotters::prelude::*;
use serde::Serialize;

use super::Frame;
use super::axis::Axis;
use super::history::{Lines, PlottedLine};
use crate::source::{Chart, Line, Unit};

/// plotters rounds to whole units, so a pixel is several of them.
const SCALE: u32 = 4;
/// In pixels.
const HEIGHT: u32 = 112;
const LEFT: u32 = 60;
const RIGHT: u32 = 12;
/// The top of the vertical axis, whatever value that stands for.
const TOP: i64 = 10_000;

/// Each can be seen on a light and on a dark ground.
const PALETTE: [RGBColor; 8] = [
    RGBColor(0x2f, 0xb8, 0x9a),
    RGBColor(0xf0, 0x9d, 0x3c),
    RGBColor(0x8d, 0x86, 0xf5),
    RGBColor(0x4a, 0xa3, 0xf0),
    RGBColor(0xe8, 0x6c, 0xa8),
    RGBColor(0x9c, 0xbb, 0x3f),
    RGBColor(0xc9, 0x82, 0x62),
    RGBColor(0x8a, 0x97, 0xa8),
];
const GREY: RGBColor = PALETTE[7];

/// As CSS spells it.
pub fn color(index: usize) -> String {
    let RGBColor(red, green, blue) = PALETTE[index % PALETTE.len()];
    format!("#{red:02x}{green:02x}{blue:02x}")
}

#[derive(Serialize)]
pub struct Plot {
    title: &'static str,
    svg: String,
    /// Where each column is, as a share of the width, and how many milliseconds ago.
    columns: Vec<(f32, i64)>,
    lines: Vec<Legend>,
}

#[derive(Serialize)]
struct Legend {
    name: String,
    color: String,
    now: String,
    values: Vec<String>,
}

pub fn draw(chart: &Chart, lines: &Lines, frame: Frame) -> Option<Plot> {
    let mut svg = String::new();
    let columns = draw_into(&mut svg, chart, lines, frame)
        .inspect_err(|error| tracing::warn!("Cannot draw '{}': {error}", chart.title))
        .ok()?;
    let text = |value: Option<f64>| value.map_or("–".into(), |value| spell(chart.unit, value));
    let legend = |(index, line): (usize, &PlottedLine)| Legend {
        name: line.name.clone(),
        color: color(index),
        now: text(line.now),
        values: line.values.iter().copied().map(text).collect(),
    };
    let lines = lines.lines.iter().enumerate().map(legend).collect();
    Some(Plot { title: chart.title, svg, columns, lines })
}

fn draw_into(
    svg: &mut String,
    chart: &Chart,
    Lines { ages, lines }: &Lines,
    frame: Frame,
) -> Result<Vec<(f32, i64)>, DrawingAreaErrorKind<std::io::Error>> {
    let values = || lines.iter().flat_map(|line| line.values.iter().flatten().copied());
    let has_percentiles = chart.lines.iter().any(|line| matches!(line, Line::Percentiles { .. }));
    let axis = (has_percentiles.then(|| Axis::logarithmic(values())).flatten())
        .unwrap_or_else(|| Axis::linear(chart.unit, values()));
    let span = i64::from(frame.seconds) * 1000;
    let steps = if frame.seconds.is_multiple_of(180) || frame.seconds <= 60 { 3 } else { 5 };
    let times = (-span..0).with_key_points((0..=steps).map(|it| -span * it / steps).collect());
    let heights = (0..TOP).with_key_points(vec![0, TOP / 2, TOP]);

    let area = SVGBackend::with_string(svg, (frame.width * SCALE, HEIGHT * SCALE));
    let area = area.into_drawing_area();
    let mut plot = ChartBuilder::on(&area)
        .margin_top(8 * SCALE)
        .margin_right(RIGHT * SCALE)
        .x_label_area_size(20 * SCALE)
        .y_label_area_size(LEFT * SCALE)
        .build_cartesian_2d(times, heights)?;
    plot.configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GREY.mix(0.2).stroke_width(SCALE))
        .axis_style(TRANSPARENT)
        .set_all_tick_mark_size(4 * SCALE)
        .label_style(("sans-serif", 13 * SCALE).into_font().color(&GREY))
        .x_label_formatter(&|millis| match -millis / 1000 {
            0 => "now".into(),
            seconds if seconds % 60 == 0 => format!("−{}m", seconds / 60),
            seconds => format!("−{seconds}s"),
        })
        .y_label_formatter(&|&height| match axis.value_at(height as f64 / TOP as f64) {
            0.0 => "0".into(),
            value => spell(chart.unit, value),
        })
        .draw()?;

    // The first line is the chart's subject, so it is drawn last, on top.
    for (index, line) in lines.iter().enumerate().rev() {
        let color = PALETTE[index % PALETTE.len()];
        let point = |(age, value): (&i64, &Option<f64>)| {
            value.map(|value| (-age, (axis.height_of(value) * TOP as f64) as i64))
        };
        let points = Vec::from_iter(ages.iter().zip(&line.values).map(point));
        for points_in_run in points.split(Option::is_none).filter(|run| !run.is_empty()) {
            let run = || points_in_run.iter().flatten().copied();
            if let [Some(alone)] = points_in_run {
                plot.draw_series([Circle::new(*alone, SCALE * 3 / 2, color.filled())])?;
                continue;
            }
            if index == 0 {
                plot.draw_series(AreaSeries::new(run(), 0, color.mix(0.14)))?;
            }
            plot.draw_series(LineSeries::new(run(), color.stroke_width(SCALE * 3 / 2)))?;
        }
    }
    area.present()?;
    let share = |age: i64| plot.backend_coord(&(-age, 0)).0 as f32 / (frame.width * SCALE) as f32;
    Ok(ages.iter().map(|&age| (share(age), age)).collect())
}

fn spell(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Count => show::count(value),
        Unit::PerSecond => show::count(value) + "/s",
        Unit::Bytes => show::bytes(value),
        Unit::BytesPerSecond => show::bytes(value) + "/s",
        Unit::Seconds => show::seconds(value),
        Unit::Percent => show::count(value) + "%",
    }
}
