//! The Flame view: an icicle graph, with callers above and each frame as wide as its live bytes.

use ratatui::text::Span;

use super::pane::Pane;
use super::theme;
use crate::model::units;
use crate::tui::app::App;
use crate::tui::flame::Graph;
use crate::tui::list::Filter;
use crate::tui::text;
use crate::tui::tree::{ROOT, Tree};

pub fn draw(mut pane: Pane, app: &mut App) {
    let memory = app.memory();
    let Some(graph) = app.graph.as_mut().filter(|graph| graph.profile.memory == memory) else {
        return pane.line(format!("Waiting for a profile of {} memory...", memory.in_prose()));
    };
    let remarks = [
        (graph.zoom != ROOT).then(|| "zoomed".to_owned()),
        app.folded.then(|| "folded".to_owned()),
        (!app.filter.is_empty()).then(|| format!("/{}", text::clip(&app.filter, 12))),
    ];
    let remarks: String = remarks.into_iter().flatten().map(|remark| remark + "  ").collect();
    let heading = format!("Live {} memory  ", memory.in_prose());
    let room = pane.width().saturating_sub(heading.len() + text::width(&remarks));
    pane.line(vec![
        Span::styled(heading, theme::STRONG),
        Span::styled(remarks, theme::NOTICE),
        Span::raw(text::command(&graph.profile.title, room)),
    ]);
    if graph.tree.nodes[ROOT].bytes == 0 {
        return pane.line("Nothing traced is live here. Press g for another kind of memory.");
    }
    if pane.height() >= 8 {
        draw_selected(pane.bottom(3), graph);
    }
    draw_blocks(pane, graph, &Filter::new(&app.filter));
}

fn draw_selected(mut pane: Pane, graph: &Graph) {
    let (node, frame) = (&graph.tree.nodes[graph.selected], graph.tree.frame(graph.selected));
    let share = text::percent(node.bytes as f64 / graph.tree.nodes[ROOT].bytes as f64);
    let blocks = text::in_blocks(node.blocks);
    pane.rule(format!("{}{blocks}, {share} of all", units::size(node.bytes)), "");
    pane.line(Span::styled(frame.label(), theme::frame(frame).bold()));
    match (&frame.source, frame.file.as_ref().or(frame.module.as_ref())) {
        (Some(source), _) => pane.line(format!("│ {}", source.trim().replace('\t', " "))),
        (None, Some(path)) => pane.line(Span::styled(path, theme::FAINT)),
        (None, None) => {}
    }
}

/// Visits only the nodes that are wide enough to see, so the size of the tree does not matter.
fn draw_blocks(mut pane: Pane, graph: &mut Graph, filter: &Filter) {
    let tree = &graph.tree;
    let (zoom, selected) = (&tree.nodes[graph.zoom], &tree.nodes[graph.selected]);
    let (width, height) = (pane.width(), pane.height());
    // Looks a few rows ahead of the selection, where there is room for that.
    let depth = selected.depth.saturating_sub(zoom.depth);
    graph.scroll.window_on(depth + (height / 4), usize::MAX, height);
    let rows = graph.scroll.window_on(depth, usize::MAX, height);
    let cells_per_byte = width as f64 / zoom.bytes.max(1) as f64;
    let column = |bytes: u64| (bytes.saturating_sub(zoom.start) as f64 * cells_per_byte).round();
    let extent = |node: usize| {
        let node = &tree.nodes[node];
        let (from, to) = (column(node.start), column(node.start.saturating_add(node.bytes)));
        (from as usize, (to - from) as usize)
    };
    let mut level = vec![graph.zoom];
    for row in 0..rows.end {
        for &node in level.iter().filter(|_| row >= rows.start) {
            let (from, cells) = extent(node);
            let frame = tree.frame(node);
            let style =
                if filter.matches(frame) { theme::frame(frame).reversed() } else { theme::FAINT };
            if cells > 0 {
                pane.put(from, row - rows.start, &block('▏', tree, node, cells), style);
            }
        }
        let visible = |child: &&usize| tree.nodes[**child].bytes as f64 * cells_per_byte >= 0.5;
        let below = level.iter().flat_map(|&node| tree.children(node).iter().take_while(visible));
        level = below.copied().take(2 * width).collect();
    }
    // The selection shows even when it is narrower than a cell.
    let (from, cells) = extent(graph.selected);
    let (from, row) = (from.min(width.saturating_sub(1)), depth.saturating_sub(rows.start));
    pane.put(from, row, &block('►', tree, graph.selected, cells), theme::STRONG.underlined());
}

/// A node in `cells`. The size goes first when room is short, then the place, then the function.
fn block(edge: char, tree: &Tree, node: usize, cells: usize) -> String {
    let (frame, room) = (tree.frame(node), cells.saturating_sub(1));
    if room <= 2 {
        return format!("{edge}{:room$}", "");
    }
    let (label, function) = (
        text::clean(&units::without_templates(&frame.label())),
        text::clean(&units::without_templates(&frame.function)),
    );
    let choices = [format!("{label}  {}", units::size(tree.nodes[node].bytes)), label];
    let name = choices.iter().find(|name| text::width(name) <= room).unwrap_or(&function);
    format!("{edge}{}", text::pad(name, room))
}
