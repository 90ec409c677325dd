// A small area graph of recent values.

const SVG = "http://www.w3.org/2000/svg";

export class Graph {
  element = document.createElementNS(SVG, "svg");
  #area = document.createElementNS(SVG, "polygon");
  #line = document.createElementNS(SVG, "polyline");

  constructor(label) {
    Object.assign(this.element, { role: "img", ariaLabel: label });
    this.element.classList.add("graph");
    this.element.setAttribute("viewBox", "0 0 100 100");
    this.element.setAttribute("preserveAspectRatio", "none");
    this.element.append(this.#area, this.#line);
  }

  /** The top of the graph is `ceiling`, or the greatest value if that is higher. */
  draw(values, ceiling) {
    const series = values.length === 1 ? [...values, ...values] : values;
    const top = Math.max(ceiling, ...series, 1);
    const points = series
      .map((value, index) => `${(100 * index) / (series.length - 1)},${100 - (100 * value) / top}`)
      .join(" ");
    this.#line.setAttribute("points", points);
    this.#area.setAttribute("points", points && `0,100 ${points} 100,100`);
  }
}
