//! Machine descriptions and the cost model.
