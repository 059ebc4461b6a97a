mod calibration;
mod generate;
mod shapes;
