//! What [`Engine::mount`](crate::Engine::mount) makes a bucket of. It keeps the provider's interface out of the
//! library's surface.

use std::sync::Arc;

use crate::provider::Provider;

/// Data that can be mounted as a bucket. Clones share what has been read. [`files::mount`] makes one.
#[derive(Clone)]
pub struct Source(pub(crate) Arc<dyn Provider>);

impl From<Arc<dyn Provider>> for Source {
    fn from(provider: Arc<dyn Provider>) -> Source {
        Source(provider)
    }
}

impl<P: Provider + 'static> From<Arc<P>> for Source {
    fn from(provider: Arc<P>) -> Source {
        Source(provider)
    }
}

/// Files as sources.
pub mod files {
    use super::Source;
    use crate::codec::read::Options;
    use crate::diagnostic::Result;

    /// A file, folder or glob, to be mounted as `bucket`. With the feature `s3`, the path may start with `s3://`.
    /// Nothing is opened before a query reads it.
    pub fn mount(bucket: &str, path: &str, options: Options) -> Result<Source> {
        crate::provider::files::mount(bucket, path, options).map(Source)
    }
}
