//! A bucket in which a series that has several types of number reads as floats.

use std::sync::Arc;

use super::{Provider, ScanRequest, SeriesSet};
use crate::diagnostic::Result;

/// Asks another provider to [widen numbers](ScanRequest::widens_numbers) in every scan.
pub(crate) struct Widening(pub Arc<dyn Provider>);

impl Provider for Widening {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        self.0.clone().scan(&ScanRequest { widens_numbers: true, ..request.clone() })
    }
}
