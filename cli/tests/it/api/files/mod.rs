//! A thread's files, and the sandboxes that work on them.

/// Runs each flow with the sandbox in the worker, and with `longrun sandbox`.
macro_rules! with_both {
    ($($flow:ident),* $(,)?) => {
        with_both!(@ local, Local, $($flow),*);
        with_both!(@ remote, Remote, $($flow),*);
    };
    (@ $module:ident, $provider:ident, $($flow:ident),*) => {
        mod $module {$(
            #[tokio::test]
            async fn $flow() {
                super::$flow(super::Provider::$provider).await;
            }
        )*}
    };
}

mod boundary;
mod cache;
mod children;
mod collection;
mod crashes;
mod history;
mod shell;
mod site;
mod tools;
mod transfer;
mod web;

use self::site::{Provider, Site};
use super::support::*;

fn bash(command: impl AsRef<str>) -> Value {
    json!(["bash", { "command": command.as_ref() }])
}

fn write(path: &str, content: &str) -> Value {
    json!(["write_file", { "path": path, "content": content }])
}

fn with_files(files: Vec<Attachment>, request: CreateRunRequest) -> CreateRunRequest {
    CreateRunRequest { files, ..request }
}

fn files_of(thread: &str) -> ListFilesRequest {
    ListFilesRequest { thread_id: thread.into(), ..Default::default() }
}

fn file_of(thread: &str, path: &str) -> DownloadFileRequest {
    DownloadFileRequest { thread_id: thread.into(), path: path.into(), ..Default::default() }
}

impl Api {
    /// What the model gets for one call.
    async fn tool(&self, thread: &str, name: &str, arguments: Value) -> String {
        self.ask(call(thread, json!([[name, arguments]]))).await
    }

    async fn sh(&self, thread: &str, command: impl AsRef<str>) -> String {
        self.ask(call(thread, json!([bash(command)]))).await
    }

    /// Starts a command, and returns once its output has been streamed as far as `text`.
    async fn until_printing(&self, thread: &str, command: impl AsRef<str>, text: &str) -> Run {
        let run = self.start(call(thread, json!([bash(command)]))).await;
        self.until_printed(&run, text).await;
        run
    }

    async fn until_printed(&self, run: &Run, text: &str) {
        let is_it = |kind: &run_update::Kind| match kind {
            run_update::Kind::Event(Event { kind: Some(event::Kind::Custom(it)), .. }) => {
                it.name == "output" && format!("{:?}", it.data).contains(text)
            }
            _ => false,
        };
        self.watch(run, "").await.until(is_it).await;
    }

    async fn paths(&self, thread: &str) -> Vec<String> {
        self.list(files_of(thread)).await.into_iter().map(|file| file.path).collect()
    }

    async fn text(&self, thread: &str, path: &str) -> String {
        String::from_utf8(self.download(file_of(thread, path)).await.unwrap()).unwrap()
    }
}
