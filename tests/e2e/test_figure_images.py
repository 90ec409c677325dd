"""A figure's image has the pixels of `savefig(bbox_inches="tight")`."""

import base64
import io

import pytest
from PIL import Image

pytestmark = pytest.mark.unsanitized

SETUP = """
import base64, io, matplotlib.pyplot as plt, numpy as np, pandas as pd
from matplotlib import offsetbox, patches, patheffects
grid = np.random.default_rng(1).random((9, 9))
def start(*shape, **options):
    global fig, ax
    plt.rcdefaults()
    fig, ax = plt.subplots(*shape, **{"figsize": (4, 3), **options})
"""
SAVE = """
saved = io.BytesIO()
plt.savefig(saved, bbox_inches="tight")
plt.close()
print(base64.b64encode(saved.getvalue()).decode())
"""

FIGURES = {
    "inset outside": "start(); ax.inset_axes([1.3, 0, .3, .3]).imshow(grid); "
    "ax.child_axes[0].axis('off')",
    "legend outside": "start(); ax.plot([1, 2], label='a'); ax.legend(bbox_to_anchor=(1.6, 1))",
    "marker outside": "start(); ax.plot([3], [.5], 'o', clip_on=False, scalex=False)",
    "title above": "start(); fig.suptitle('Above', y=1.2); ax.set_ylabel('Far', labelpad=90)",
    "ticks that differ": "start(); ax.set_xticks([0, 1], ['a long label'] * 2, rotation=70); "
    "ax.xaxis.majorTicks[0].tick1line.set(marker='o', markersize=20)",
    "twins, colour bar": "start(1, 2, layout='constrained'); ax[0].twinx().semilogy([1, 1e3]); "
    "fig.colorbar(ax[1].imshow(grid)); ax[0].plot([1e7, 1.00001e7])",
    "coloured": "start(facecolor='black', dpi=133, figsize=(3.33, 2.71)); ax.bar(['a'], [1])",
    "see-through": "start(facecolor=(1, 0, 0, .3)); ax.patch.set_alpha(0); ax.plot([1, 2])",
}
MORE_FIGURES = {
    "polar": "start(subplot_kw={'projection': 'polar'}); ax.plot([0, 1, 4], [1, 2, 3])",
    "3d": "start(subplot_kw={'projection': '3d'}); ax.scatter(*grid[:3]); ax.set_zlabel('z')",
    "map": "start(subplot_kw={'projection': 'mollweide'}); ax.grid()",
    "pie": "start(); ax.pie([1, 3], labels=['few ' * 9, 'many'], explode=[.6, 0], shadow=True)",
    "table below": "start(); ax.table([[1, 2]] * 9, loc='bottom'); ax.axis('off')",
    "arrow outside": "start(); ax.annotate('', (1, 1), (1.9, 1.5), arrowprops={})",
    "patch outside": "start(); fig.add_artist(patches.Circle((1.4, .5), .1))",
    "image outside": "start(); ax.add_artist(offsetbox.AnnotationBbox("
    "offsetbox.OffsetImage(grid, zoom=4), (1.5, .5), xycoords='axes fraction', frameon=False))",
    "outlined text": "start(); ax.text(1.4, .5, 'far', "
    "path_effects=[patheffects.withStroke(linewidth=4, foreground='r')])",
    "wrapped text": "start(); ax.set_title('many words ' * 20, wrap=True)",
    "mathematics": r"start(); ax.set_xlabel(r'$\int_0^\infty \frac{a}{b}$', size=40)",
    "left out of the layout": "start(); ax.text(1.3, .5, 'cut', in_layout=False)",
    "tight layout": "start(2, 2, layout='tight'); fig.supxlabel('all'); fig.align_labels()",
    "subfigures": "start(); fig.clear(); [f.subplots().plot([1, 2]) for f in fig.subfigures(1, 2)]",
    "second scale": "start(); ax.secondary_xaxis(1.4); ax.spines['left'].set_position('center')",
    "contours": "start(); ax.clabel(ax.contour(grid, 3)); ax.set_aspect(3)",
    "hatches": "start(); ax.bar([1, 2], [3, 4], hatch='//', rasterized=True)",
    "dates": "start(); pd.Series(grid[0], pd.date_range('2020', periods=9)).plot(ax=ax)",
    "wider margin": "start(); plt.rcParams['savefig.pad_inches'] = 1",
    "another font": "start(); ax.set_title('Wide words', family='monospace')",
    "other scripts": "start(); ax.set_title('売上 Σ продажи')",
    "no axes": "start(); fig.clear(); fig.figimage(grid); fig.text(.5, .5, 'alone')",
    "seaborn": "import seaborn; seaborn.relplot(x=grid[0], y=grid[1], hue=grid[2] > .5, height=3)",
}


@pytest.fixture(scope="module")
def shared(bridge):
    with bridge.create() as sandbox:
        sandbox.run(SETUP)
        yield sandbox


def pixels(png):
    image = Image.open(io.BytesIO(base64.b64decode(png)))
    return image.size, image.convert("RGBA").tobytes()


@pytest.mark.parametrize(
    "name", [*FIGURES, *(pytest.param(name, marks=pytest.mark.full) for name in MORE_FIGURES)]
)
def test_the_image_is_that_of_a_tight_savefig(shared, name):
    code = (FIGURES | MORE_FIGURES)[name]
    (shown,) = shared.run(f"{code}\nplt.show()").results
    assert pixels(shown["png"]) == pixels(shared.run(code + SAVE).stdout)
