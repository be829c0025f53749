//! The lines that `log --graph` draws to the left of the commits.

use git2::Oid;

/// For each lane from the left, the commit that it leads to.
#[derive(Default)]
pub struct Graph(Vec<Oid>);

/// What goes before each line of one commit's text.
pub struct Margin {
    /// Before the empty line that sets it off from the last commit.
    pub above: String,
    /// The commit's own row, and those in which lanes fork or join. All must be printed.
    pub rows: Vec<String>,
    /// Before any further lines.
    pub below: String,
}

/// Lanes are two columns apart.
fn row(marks: impl IntoIterator<Item = (usize, u8)>) -> String {
    let mut row = Vec::new();
    for (column, mark) in marks {
        row.resize(row.len().max(column + 1), b' ');
        row[column] = mark;
    }
    row.into_iter().map(char::from).collect()
}

fn straight(lanes: usize) -> impl Iterator<Item = (usize, u8)> {
    (0..lanes).map(|lane| (2 * lane, b'|'))
}

impl Graph {
    pub fn next(&mut self, id: Oid, parents: &[Oid]) -> Margin {
        let above = row(straight(self.0.len()));
        let here = self
            .0
            .iter()
            .position(|lane| *lane == id)
            .unwrap_or(self.0.len());
        let count = self.0.len().max(here + 1);
        let mut rows = vec![row(straight(count).chain([(2 * here, b'*')]))];

        let mut lanes: Vec<_> = self.0.iter().copied().map(Some).collect();
        lanes.resize(count, None);
        lanes[here] = parents.first().copied();
        for (extra, parent) in parents.iter().enumerate().skip(1) {
            let new = here + extra;
            lanes.insert(new, Some(*parent));
            rows.push(row(
                straight(new).chain((new..lanes.len()).map(|l| (2 * l - 1, b'\\')))
            ));
        }
        let width = 2 * lanes.len();

        // Lanes that lead to the same commit join, and those to their right close the gap.
        self.0.clear();
        let mut edges = Vec::new();
        for (lane, id) in lanes.into_iter().enumerate() {
            let Some(id) = id else { continue };
            let goal = self.0.iter().position(|other| *other == id);
            edges.push((lane, goal.unwrap_or(self.0.len())));
            if goal.is_none() {
                self.0.push(id);
            }
        }
        while edges.iter().any(|(lane, goal)| lane != goal) {
            rows.push(row(edges.iter_mut().map(|(lane, goal)| {
                if lane == goal {
                    return (2 * *lane, b'|');
                }
                *lane -= 1;
                (2 * *lane + 1, b'/')
            })));
        }
        let pad = |row: String| row.clone() + &" ".repeat(width - row.len());
        Margin {
            above: pad(above),
            rows: rows.into_iter().map(pad).collect(),
            below: pad(row(straight(self.0.len()))),
        }
    }
}
