//! Finds and reads Hadoop's and Hive's site files.

mod configuration;
mod directory;
mod site;
mod xml;

pub use self::xml::read_configuration_file;
pub(crate) use self::{configuration::Configuration, directory::HADOOP_LAYOUT, site::SiteConfig};
