pub mod agent;
pub mod error;
pub mod exec;
pub mod model;
pub mod policy;
