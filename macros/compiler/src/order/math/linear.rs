//! Refutes systems of linear constraints over the integers.
//!
//! Equations are eliminated exactly, by Euclid's algorithm on their coefficients. Inequalities are
//! eliminated by Fourier and Motzkin's method, rounding each one to the integers. Overflow and
//! growth both end in "not refuted".

use super::gcd;

const MAX_ROWS: usize = 160;

/// A constant, then one coefficient for each unknown.
pub type Row = Vec<i64>;

/// Rows of one width, which are zero or at least zero.
#[derive(Clone, Default)]
pub struct System {
    pub zero: Vec<Row>,
    pub natural: Vec<Row>,
}

/// Why elimination stopped early.
enum Stop {
    Contradiction,
    TooHard,
}

impl System {
    /// Whether the system certainly has no solution.
    pub fn refute(mut self, effort: &mut u64) -> bool {
        matches!(self.eliminate(effort), Err(Stop::Contradiction))
    }

    fn eliminate(&mut self, effort: &mut u64) -> Result<(), Stop> {
        loop {
            *effort += (self.natural.len() * self.natural.first().map_or(0, Vec::len)) as u64;
            while let Some(equation) = self.zero.pop() {
                self.eliminate_equation(equation)?;
            }
            self.tighten()?;
            if self.zero.is_empty() {
                let Some(column) = self.cheapest_column() else { return Ok(()) };
                self.eliminate_column(column)?;
            }
        }
    }

    fn eliminate_equation(&mut self, mut equation: Row) -> Result<(), Stop> {
        loop {
            let divisor = content(&equation)?;
            if divisor == 0 || equation[0] % divisor != 0 {
                return if equation[0] == 0 { Ok(()) } else { Err(Stop::Contradiction) };
            }
            equation.iter_mut().for_each(|entry| *entry /= divisor);
            let columns = (1..equation.len()).filter(|&column| equation[column] != 0);
            let pivot =
                columns.min_by_key(|&column| equation[column].abs()).ok_or(Stop::TooHard)?;
            let lead = equation[pivot];
            if lead.abs() == 1 {
                return self.subtract_from_all(&equation, pivot, lead);
            }
            // Changing the pivot's unknown leaves only remainders in the equation.
            let mut quotients: Row = equation.iter().map(|entry| entry / lead).collect();
            quotients[pivot] = 0;
            self.subtract_from_all(&quotients, pivot, 1)?;
            equation = combine(&equation, 1, &quotients, -lead)?;
        }
    }

    /// Subtracts `sign * row[pivot] * other` from each row.
    fn subtract_from_all(&mut self, other: &Row, pivot: usize, sign: i64) -> Result<(), Stop> {
        for row in self.zero.iter_mut().chain(&mut self.natural).filter(|row| row[pivot] != 0) {
            *row = combine(row, 1, other, -sign * row[pivot])?;
        }
        Ok(())
    }

    /// Rounds the inequalities, keeps the strongest of parallel ones, and finds hidden equations.
    fn tighten(&mut self) -> Result<(), Stop> {
        let mut rows = Vec::with_capacity(self.natural.len());
        for mut row in self.natural.drain(..) {
            match content(&row)? {
                0 if row[0] < 0 => return Err(Stop::Contradiction),
                0 => continue,
                1 => {}
                divisor => row.iter_mut().for_each(|entry| *entry = entry.div_euclid(divisor)),
            }
            rows.push(row);
        }
        rows.sort_unstable_by(|a, b| a[1..].cmp(&b[1..]).then(a[0].cmp(&b[0])));
        rows.dedup_by(|weaker, stronger| weaker[1..] == stronger[1..]);
        for row in &rows {
            let opposite = || row[1..].iter().map(|entry| -entry);
            if let Ok(at) =
                rows.binary_search_by(|other| other[1..].iter().copied().cmp(opposite()))
            {
                match row[0].saturating_add(rows[at][0]) {
                    ..0 => return Err(Stop::Contradiction),
                    0 => self.zero.push(row.clone()),
                    _ => {}
                }
            }
        }
        self.natural = rows;
        Ok(())
    }

    /// Prefers an unknown whose elimination is exact over the integers, then the fewest new rows.
    fn cheapest_column(&self) -> Option<usize> {
        let cost = |column: usize| {
            let (mut below, mut above, mut least, mut most) = (0, 0, 0, 0);
            for row in &self.natural {
                below += usize::from(row[column] > 0);
                above += usize::from(row[column] < 0);
                (least, most) = (row[column].min(least), row[column].max(most));
            }
            (below + above > 0).then_some((least < -1 && most > 1, below * above, column))
        };
        (1..self.natural.first()?.len()).filter_map(cost).min().map(|(.., column)| column)
    }

    fn eliminate_column(&mut self, column: usize) -> Result<(), Stop> {
        let (bounds, mut rows): (Vec<_>, Vec<_>) =
            self.natural.drain(..).partition(|row| row[column] != 0);
        for below in bounds.iter().filter(|row| row[column] > 0) {
            for above in bounds.iter().filter(|row| row[column] < 0) {
                rows.push(combine(below, -above[column], above, below[column])?);
            }
            if rows.len() > MAX_ROWS {
                return Err(Stop::TooHard);
            }
        }
        self.natural = rows;
        Ok(())
    }
}

/// The greatest common divisor of a row's coefficients.
fn content(row: &Row) -> Result<i64, Stop> {
    let mut divisor = 0;
    for &entry in &row[1..] {
        if entry != 0 && divisor != 1 {
            divisor = gcd(divisor, entry.unsigned_abs());
        }
    }
    i64::try_from(divisor).map_err(|_| Stop::TooHard)
}

/// `a * p + b * q`. No entry is ever `i64::MIN`, so each can be negated.
fn combine(a: &Row, p: i64, b: &Row, q: i64) -> Result<Row, Stop> {
    let mut row = a.clone();
    for (entry, &other) in row.iter_mut().zip(b) {
        let value = i128::from(*entry) * i128::from(p) + i128::from(other) * i128::from(q);
        if value.unsigned_abs() > i64::MAX as u128 {
            return Err(Stop::TooHard);
        }
        *entry = value as i64;
    }
    Ok(row)
}
