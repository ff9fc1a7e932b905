//! MongoDB's query language: filters, updates, expressions and pipelines.
