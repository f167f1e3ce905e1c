//! Results as a bar chart in SVG: a panel for each workload, each on its own scale.

use crate::measure::{OURS, Times};
use crate::report::duration;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 420;
const LABEL_WIDTH: usize = 100;
const LONGEST_BAR: f64 = 230.0;
const LINE: usize = 20;

pub fn draw(device: &str, results: &[Times]) -> String {
    let device = device.replace('&', "&amp;").replace('<', "&lt;");
    let mut body =
        format!("<text x='16' y='24'>Median time on {device}. Shorter is better.</text>\n");
    let mut top = 3 * LINE;
    for row in results.chunks(COLUMNS) {
        for (column, times) in row.iter().enumerate() {
            let left = 16 + column * PANEL_WIDTH;
            body += &format!("<g transform='translate({left} {top})'>\n{}</g>\n", panel(times));
        }
        top += LINE * (2 + row.iter().map(|times| times.medians.len()).max().unwrap_or(0));
    }
    let (width, height) = (COLUMNS * PANEL_WIDTH, top - LINE);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         font-family='sans-serif' font-size='13' fill='#222'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

fn panel(times: &Times) -> String {
    let longest = times.medians.iter().map(|variant| variant.1).fold(0.0, f64::max);
    let (name, unit) = (times.workload.name, times.workload.unit);
    let mut panel = format!("<text><tspan font-weight='bold'>{name}</tspan>, per {unit}</text>\n");
    for (line, &(variant, median)) in (1..).zip(&times.medians) {
        let (y, length) = (line * LINE, LONGEST_BAR * median / longest);
        let colour = if variant == OURS { "#d9541e" } else { "#9aa5b1" };
        panel += &format!(
            "<text y='{y}'>{variant}</text>\
             <rect x='{LABEL_WIDTH}' y='{}' width='{length:.1}' height='14' fill='{colour}'/>\
             <text x='{:.1}' y='{y}'>{}</text>\n",
            y - 12,
            LABEL_WIDTH as f64 + length + 6.0,
            duration(median),
        );
    }
    panel
}
