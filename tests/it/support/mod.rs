pub mod model_server;
pub mod offline;
pub mod real_agents;
