//! Some columns of a sparse matrix. Their starts are loaded first, and tell which nonzeros to load.

use matgpu_core::{Error, Indices, Result, Span};
use matgpu_cuda::{HostArray, Space};
use matgpu_format::Kind;

use super::context::Load;
use super::plan::Walked;
use super::request::{Request, SparseParts};
use super::sparse;
use crate::select::path;
use crate::{Array, IndexWidth, LoadOptions, Sparse, Value};

/// The columns that `request` names, if it ends in subscripts on a sparse matrix.
pub(super) fn named_by(request: &Request, walked: &Walked) -> Result<Option<Indices>> {
    let found = path::follow(Some(&walked.node), &request.steps)?;
    let (Some(node), Some(subset)) = (found.node, found.subset) else { return Ok(None) };
    Ok(matches!(node.kind, Kind::Sparse { .. }).then(|| subset.spans[1].clone()))
}

pub(super) fn load<A: Array>(
    load: &Load,
    request: &Request,
    columns: &Indices,
) -> Result<Sparse<A>> {
    let columns = columns.to_vec();
    let runs: Vec<_> = columns
        .chunk_by(|one, next| one + 1 == *next)
        .map(|run| Span { start: run[0], ..Span::all(run.len() + 1) })
        .collect();
    let none = Indices::Even(Span::all(0));
    let wide = load.options.clone().index_width(IndexWidth::I64);
    let parts = SparseParts { starts: runs.iter().copied().collect(), nonzeros: none.clone() };
    let stored = vectors::<HostArray>(request, parts, Space::Pageable, &wide)?.column_starts;

    let (mut stored, mut starts, mut nonzeros) = (stored.as_slice::<i64>()?, vec![0], Vec::new());
    for run in runs {
        let own;
        (own, stored) = stored.split_at(run.count);
        if own[0] < 0 || !own.is_sorted() {
            return Err(Error::corrupt("the sparse matrix's column starts do not rise from 0"));
        }
        let before = starts[starts.len() - 1];
        starts.extend(own[1..].iter().map(|start| (start - own[0]).saturating_add(before)));
        nonzeros.push(Span {
            start: own[0] as usize,
            ..Span::all((own[run.count - 1] - own[0]) as usize)
        });
    }
    let parts = SparseParts { starts: none, nonzeros: nonzeros.into_iter().collect() };
    let mut matrix = vectors::<A>(request, parts, load.space, load.options)?;
    let starts = HostArray::from_slice(Space::Pageable, &[starts.len(), 1], &starts)?;
    matrix.column_starts =
        A::from_host(starts, load.space, Some(matrix.row_indices.layout().element().scalar))?;
    matrix.shape[1] = columns.len();
    sparse::canonical(matrix, load, request.cast)
}

fn vectors<A: Array>(
    slice: &Request,
    parts: SparseParts,
    space: Space,
    options: &LoadOptions,
) -> Result<Sparse<A>> {
    let request = Request {
        path: slice.path.clone(),
        steps: slice.steps[..slice.steps.len() - 1].to_vec(),
        sparse_parts: Some(Box::new(parts)),
        ..Request::whole(slice.file, slice.entry)
    };
    match super::allocate(vec![request], space, options)?.remove(0).value {
        Value::Sparse(matrix) => Ok(*matrix),
        _ => unreachable!("a request for vectors gives them or fails"),
    }
}
