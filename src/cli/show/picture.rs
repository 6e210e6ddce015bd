//! Turns a matrix into pixels, with row 1 at the top as in MATLAB's `imagesc` and `spy`.

use std::io::Write;

use anyhow::Result;

type Colour = [u8; 3];

const NOT_A_NUMBER: Colour = [160, 160, 160];
const PAPER: Colour = [255, 255, 255];
const INK: Colour = [20, 50, 120];

/// A grid of coloured cells, each of which stands for a block of the matrix.
pub(super) struct Picture {
    grid: Grid,
    /// In row-major order.
    cells: Vec<Colour>,
}

#[derive(Clone, Copy)]
struct Grid {
    /// The rows and columns of the matrix in one cell.
    block: [usize; 2],
    /// The rows and columns of cells.
    shape: [usize; 2],
}

impl Grid {
    /// A large matrix keeps its proportions, unless that would leave a sliver.
    fn over(matrix: [usize; 2], longest_side: usize) -> Self {
        let even = matrix[0].max(matrix[1]).div_ceil(longest_side);
        let block = matrix.map(|extent| even.min(extent.div_ceil(longest_side / 8)));
        Self { block, shape: [0, 1].map(|axis| matrix[axis].div_ceil(block[axis])) }
    }

    fn len(self) -> usize {
        self.shape[0] * self.shape[1]
    }

    fn cell(self, row: usize, column: usize) -> usize {
        row / self.block[0] * self.shape[1] + column / self.block[1]
    }
}

impl Picture {
    /// Colours the mean of each block of `values`, which are column-major. It also gives the
    /// values at the two ends of the colour map.
    pub(super) fn heat_map(
        shape: [usize; 2],
        values: impl Iterator<Item = f64>,
    ) -> (Self, [f64; 2]) {
        let grid = Grid::over(shape, 2048);
        // The mean of a cell's finite values or, while it has none, the last of the others.
        let mut means = vec![(f64::NAN, 0.0); grid.len()];
        for (index, value) in values.enumerate() {
            let (mean, count) = &mut means[grid.cell(index % shape[0], index / shape[0])];
            if *count == 0.0 {
                (*mean, *count) = (value, f64::from(value.is_finite()));
            } else if value.is_finite() {
                *count += 1.0;
                *mean += value / *count - *mean / *count;
            }
        }
        let [low, high] = robust_range(means.iter().map(|&(mean, _)| mean));
        let colour = |&(mean, _): &(f64, _)| {
            // Halving keeps the differences of the largest doubles finite.
            let span = (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE);
            let fraction = ((mean / 2.0 - low / 2.0) / span).clamp(0.0, 1.0);
            let colour = colorous::VIRIDIS.eval_continuous(fraction).into_array();
            if mean.is_nan() { NOT_A_NUMBER } else { colour }
        };
        (Self { grid, cells: means.iter().map(colour).collect() }, [low, high])
    }

    /// Marks each block that has a stored element of a CSC matrix.
    pub(super) fn spy(shape: [usize; 2], column_starts: &[i64], row_indices: &[i64]) -> Self {
        let grid = Grid::over(shape, 1024);
        let mut cells = vec![PAPER; grid.len()];
        for (column, ends) in column_starts.windows(2).enumerate() {
            for &row in &row_indices[ends[0] as usize..ends[1] as usize] {
                cells[grid.cell(row as usize, column)] = INK;
            }
        }
        Self { grid, cells }
    }

    /// Writes a PNG, in which a small grid is enlarged by a whole factor.
    pub(super) fn write(&self, mut output: impl Write) -> Result<()> {
        const COMFORTABLE_SIDE: usize = 640;
        const THINNEST_SIDE: usize = 32;
        let [rows, columns] = self.grid.shape;
        let zoom = COMFORTABLE_SIDE / rows.max(columns);
        let [down, across] = self.grid.shape.map(|cells| zoom.max(THINNEST_SIDE.div_ceil(cells)));
        let line = |row: &[Colour]| {
            row.iter().flat_map(|cell| cell.repeat(across)).collect::<Vec<_>>().repeat(down)
        };
        let pixels: Vec<_> = self.cells.chunks(columns).flat_map(line).collect();

        let (width, height) = ((columns * across) as u32, (rows * down) as u32);
        let mut encoder = png::Encoder::new(&mut output, width, height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(output.flush()?)
    }
}

/// The 1st and 99th percentiles, so that a few outliers do not flatten the rest. If those are
/// equal, the outliers are the picture, and it is the least and the greatest.
fn robust_range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let mut finite: Vec<_> = values.filter(|value| value.is_finite()).collect();
    let Some(last) = finite.len().checked_sub(1) else { return [0.0; 2] };
    let mut without = |outliers: usize| {
        [outliers, last - outliers]
            .map(|rank| *finite.select_nth_unstable_by(rank, f64::total_cmp).1)
    };
    match without(last / 100) {
        [low, high] if low < high => [low, high],
        _ => without(0),
    }
}
