//! Buckets that need no store: mounted files, and the generated `demo`.

mod dataset;
mod demo;
mod discovery;
mod import;
mod keys;
mod objects;
mod pruning;
mod runs;
mod series;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;

use super::parquet::{self, ColumnRoles, Fields};
use super::repeats::{RepeatWarning, warning_of_repeats};
use super::{Loaded, Lookup, Provider, ScanRequest, SeriesSet};
use crate::codec::read::gather::PointFilter;
use crate::codec::read::roles::Roles;
use crate::codec::read::{Format, Input, Options};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Frame, MEASUREMENT, Name};
use crate::time::{Interval, Zone};
pub(crate) use dataset::Dataset;
pub(crate) use demo::{DEMO, demo};
pub(crate) use import::Import;
use series::SortedSeries;
#[cfg(all(test, feature = "s3"))]
pub(super) use {dataset::DataPath, objects::ObjectPath};

/// Files up to this size, and that of a batch, are read whole and cached. Of larger ones, each scan reads what it needs.
const CACHED_BYTES: usize = 8 << 20;

/// A file, folder or glob as a bucket. Nothing is opened before a query reads it.
pub(crate) fn mount(bucket: &str, path: &str, options: Options) -> Result<Arc<dyn Provider>> {
    Ok(mount_dataset(Dataset::open(&[path], bucket, options)?))
}

/// Files as a bucket.
pub(super) fn mount_dataset(dataset: Dataset) -> Arc<dyn Provider> {
    Arc::new(MountedFiles { dataset, cached: Mutex::default() })
}

struct MountedFiles {
    dataset: Dataset,
    cached: Mutex<Option<Arc<CachedFiles>>>,
}

/// What serves scans for as long as the files do not change.
struct CachedFiles {
    inputs: Vec<Input>,
    provider: Arc<dyn Provider>,
    warning: Option<Error>,
}

impl Provider for MountedFiles {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let context = &request.context;
        let inputs = self.dataset.inputs_for(request)?;
        if inputs.is_empty() {
            return Arc::new(Loaded(Vec::new())).scan(request);
        }
        // Only the footers of Parquet objects are kept. Each query fetches the parts that it needs.
        if inputs.iter().all(|input| input.is_remote() && input.is_parquet_in_place()) {
            let pages = self.open_pages(&inputs, context)?;
            return pages.map_or_else(|| self.scan_once(&inputs, request), |pages| pages.scan(request));
        }
        let Some(cached) = self.cached(&inputs, context)? else { return self.scan_once(&inputs, request) };
        cached.warning.iter().for_each(|warning| context.warn(warning.clone()));
        cached.provider.clone().scan(request)
    }

    fn reads_unselected_rows(&self) -> bool {
        true
    }

    fn downloads_rows(&self) -> bool {
        self.dataset.is_in_object_storage()
    }

    fn as_lookup(self: Arc<Self>, context: &Context) -> Option<Lookup> {
        let gave_series = self.cached.lock().is_some();
        (!gave_series && self.dataset.is_lookup(context))
            .then(|| Box::new(move |context: &Context| self.dataset.table(context)) as Lookup)
    }
}

/// Whether files are best read whole and kept. A scan of line protocol or Prometheus text must parse every line, so
/// those are kept for as long as they are a small part of the memory limit.
fn is_worth_caching(inputs: &[Input], context: &Context) -> bool {
    /// How many times larger compressed text may be expected to become.
    const EXPANSION: u64 = 32;
    let are_all = |formats: &[Format]| inputs.iter().all(|input| formats.contains(&input.format));
    let text_bytes =
        |input: &Input| if input.is_compressed() { input.size.saturating_mul(EXPANSION) } else { input.size };
    let bytes = inputs.iter().map(text_bytes).fold(0, u64::saturating_add);
    let is_small = bytes <= CACHED_BYTES.min(context.batch_bytes()) as u64 && !inputs.iter().any(Input::is_compressed);
    is_small
        || are_all(&[Format::Workbook])
        || are_all(&[Format::LineProtocol, Format::Prometheus]) && bytes <= context.query_bytes() as u64
}

impl MountedFiles {
    /// What serves every scan of the `inputs`, if they are small or can be read by page.
    fn cached(&self, inputs: &[Input], context: &Context) -> Result<Option<Arc<CachedFiles>>> {
        let known = self.cached.lock().clone().filter(|cached| cached.inputs == inputs);
        if known.is_some() {
            return Ok(known);
        }
        *self.cached.lock() = None;
        let (provider, warning): (Arc<dyn Provider>, _) = match self.open_pages(inputs, context)? {
            Some(provider) => (provider, None),
            None if is_worth_caching(inputs, context) => {
                let series = SortedSeries::scan(&self.dataset, inputs, PointFilter::ALL, context)?;
                let count = series.keys().iter().map(Frame::tables).sum::<usize>() as u32;
                let frames = series.read(&(0..count).collect::<Vec<_>>(), Interval::ALL)?;
                let warning = warning_of_repeats(&frames);
                (Arc::new(Loaded(frames)), warning)
            }
            None => return Ok(None),
        };
        let cached = Arc::new(CachedFiles { inputs: inputs.to_vec(), provider, warning });
        *self.cached.lock() = Some(cached.clone());
        Ok(Some(cached))
    }

    /// Reads only the points that one request wants.
    fn scan_once(&self, inputs: &[Input], request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let select = |keys: &Frame| request.select(keys);
        let lookups = request.lookups();
        let filter = PointFilter { range: request.range, select: Some(&select), lookups: &lookups, places: false };
        let mut series = SortedSeries::scan(&self.dataset, inputs, filter, &request.context)?;
        series.repeat_warning = Some(RepeatWarning::default());
        Ok(Arc::new(series))
    }

    /// The page-level reader, if the files are Parquet of a kind that it takes.
    fn open_pages(&self, inputs: &[Input], context: &Context) -> Result<Option<Arc<dyn Provider>>> {
        let options = &self.dataset.options;
        if !inputs.iter().all(Input::is_parquet_in_place) || options.zone != Zone::UTC || options.precision.is_some() {
            return Ok(None);
        }
        // Options that name a column of only some files are for the general reader to check.
        let Ok(roles) = context.parallel(inputs.iter().collect(), |input| self.dataset.parquet_roles(input, context))
        else {
            return Ok(None);
        };
        let Some(mut roles) = roles.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        // Files may differ in the values that their folders give, which the reader takes from the inputs.
        let take_folder_tags = |roles: &mut Roles| {
            let tags = roles.constants.extract_if(.., |(name, value)| &**name != MEASUREMENT && !value.is_empty());
            tags.map(|(name, _)| name).collect()
        };
        let folder_tags: Vec<Vec<Name>> = roles.iter_mut().map(take_folder_tags).collect();
        let first = &roles[0];
        let is_plain = roles.iter().all(|roles| roles == first)
            && folder_tags.iter().all(|names| *names == folder_tags[0])
            && first.constants.iter().all(|(name, _)| &**name == MEASUREMENT)
            && first.fields.iter().all(|field| field.column.is_some())
            && (!first.is_long() || first.fields.len() == 1);
        let Some(time) = first.time.filter(|_| is_plain) else { return Ok(None) };
        let roles = ColumnRoles {
            time: first.names[time].clone(),
            tags: first.tags.iter().map(|&column| first.names[column].clone()).chain(folder_tags[0].clone()).collect(),
            folder_tags: folder_tags[0].len(),
            fields: first
                .fields
                .iter()
                .map(|field| field.name.clone())
                .collect::<Option<_>>()
                .map_or(Fields::Long, Fields::Wide),
            measurement: first.constants.first().map(|(_, value)| value.clone()),
        };
        parquet::open(inputs, &roles, context)
    }
}
