//! Runs PromQL through its translation.

use super::{Program, Session};
use crate::context::{Language, with_deep_stack};
use crate::diagnostic::Result;
use crate::flux;
use crate::promql::{self, Form, Query, ResultType, Translation};

impl Session {
    /// The Flux that answers a query. It opens no data. `name` is shown in errors.
    pub(crate) fn translate(&mut self, name: &str, query: &Query, form: Form) -> Result<Translation> {
        /// How many tokens of Flux one of PromQL can become.
        const GROWTH: usize = 16;
        let translate = || promql::translate(query, form, self.sources.add(name, &query.text));
        if query.text.len() < 4096 {
            return translate();
        }
        self.new_context().reserve_for(GROWTH * flux::lexer::syntax_bytes(&query.text), translate)?
    }

    /// Compiles the printed text of a translation. Errors point into the PromQL, and no definitions are left behind.
    pub(crate) fn compile_translation(&mut self, translation: &Translation) -> Result<Program> {
        let compile = |session: &mut Session| session.compile_as(&translation.syntax()?, Language::Promql);
        with_deep_stack(|| self.apart(compile)).map_err(|error| error.at(translation.span))
    }

    /// Translates a query and compiles it. Also gives the type of its result.
    pub(crate) fn compile_promql(&mut self, name: &str, query: &Query) -> Result<(Program, ResultType)> {
        let translation = self.translate(name, query, Form::Short)?;
        Ok((self.compile_translation(&translation)?, translation.result))
    }
}
