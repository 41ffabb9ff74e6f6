import "uplot/dist/uPlot.min.css";

document.title = "Tailrace";
