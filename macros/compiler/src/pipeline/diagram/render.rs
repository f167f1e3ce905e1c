//! A diagram as text. Whatever comes from the user's source is quoted, and stays text.

use super::{Diagram, Edge, Kind};

impl Diagram {
    fn lane(&self, lane: usize) -> impl Iterator<Item = (usize, &str)> {
        let nodes = self.nodes.iter().enumerate().filter(move |(_, node)| node.lane == lane);
        nodes.map(|(id, node)| (id, node.text.as_str()))
    }
}

pub fn mermaid(diagram: &Diagram) -> String {
    // Mermaid reads HTML, Markdown and its own directives even within quotes.
    let quoted = |text: &str| {
        let escape = |c: char| match c.is_alphanumeric() || " ,._[]()+-/".contains(c) {
            true => c.to_string(),
            false => format!("#{};", u32::from(c)),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    };
    let mut lines = vec!["flowchart LR".to_owned()];
    for (lane, name) in diagram.lanes.iter().enumerate() {
        lines.push(format!("  subgraph lane{lane}[{}]", quoted(name)));
        lines.extend(diagram.lane(lane).map(|(id, text)| format!("    n{id}[{}]", quoted(text))));
        lines.push("  end".to_owned());
    }
    for Edge { from, to, kind, text } in &diagram.edges {
        let arrow = match kind {
            Kind::Lane => "-->",
            Kind::Wait => "==>",
            Kind::LaterTrip => "-.->",
        };
        let label = if text.is_empty() { String::new() } else { format!("|{}|", quoted(text)) };
        lines.push(format!("  n{from} {arrow}{label} n{to}"));
    }
    lines.join("\n") + "\n"
}

pub fn dot(diagram: &Diagram) -> String {
    let quoted = |text: &str| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{}\"", text.replace(char::is_control, " "))
    };
    let mut lines = vec!["digraph {".to_owned(), "  rankdir=LR; node [shape=box];".to_owned()];
    for (lane, name) in diagram.lanes.iter().enumerate() {
        lines.push(format!("  subgraph cluster_{lane} {{\n    label={};", quoted(name)));
        lines.extend(
            diagram.lane(lane).map(|(id, text)| format!("    n{id} [label={}];", quoted(text))),
        );
        lines.push("  }".to_owned());
    }
    for Edge { from, to, kind, text } in &diagram.edges {
        let style = match kind {
            Kind::Lane => "solid",
            Kind::Wait => "bold",
            Kind::LaterTrip => "dashed, constraint=false",
        };
        lines.push(format!("  n{from} -> n{to} [label={}, style={style}];", quoted(text)));
    }
    lines.join("\n") + "\n}\n"
}

#[cfg(test)]
mod tests {
    use super::super::Node;
    use super::*;

    #[test]
    fn a_users_text_stays_text() {
        let text = "a\"] --> <b>`c`\\\n%%{init}%% &lt;".to_owned();
        let diagram = Diagram {
            lanes: vec!["end".into()],
            nodes: vec![Node { lane: 0, text }],
            edges: vec![],
        };
        let node = "n0[\"a#34;] --#62; #60;b#62;#96;c#96;#92;#10;#37;#37;#123;init#125;#37;#37; #38;lt#59;\"]";
        assert_eq!(mermaid(&diagram).lines().nth(2).map(str::trim), Some(node));
        assert!(dot(&diagram).contains(r#"n0 [label="a\"] --> <b>`c`\\ %%{init}%% &amp;lt;"];"#));
    }
}
