//! Made-up jobs, told as events, and what the analysis says of them.

mod gpu;
mod growth;
mod history;
mod pages;
mod story;
mod windows;
