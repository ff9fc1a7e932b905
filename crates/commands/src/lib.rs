//! The handlers of the data commands.
