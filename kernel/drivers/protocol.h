/* How the driver talks to the script that runs in a child interpreter.
 *
 * A message is a row of fields, each ended by a NUL, which even a shell can read and write. The
 * child's descriptors 1 and 2 are the cell's output, and 0 is /dev/null.
 *
 *   DRIVER_FD_CELLS, to the child:
 *     NUMBER VARIABLE_COUNT [NAME VALUE]... CODE     NUMBER counts all cells from 1
 *
 *   DRIVER_FD_EVENTS, from the child:
 *     running                       SIGINT may be sent to the process group from now on
 *     flush                         all that was written comes before all that will be
 *     display BUNDLE                BUNDLE is a JSON object from MIME type to value
 *     result BUNDLE
 *     error NAME VALUE TRACEBACK    these last three end the cell
 *     interrupted
 *     done
 *   After flush and display, the child waits for one byte on the same descriptor.
 *
 *   DRIVER_FD_INTERRUPTS, to the child, who need not read it:
 *     NUMBER                        with each SIGINT, for a child that signals cannot stop
 *
 *   DRIVER_FD_LINES, to the child, once for each event `input TOKEN KIND PROMPT`:
 *     TOKEN=LINE                    KIND is plain or password
 *     TOKEN.                        there is nobody to ask
 *     TOKEN!                        the cell has been interrupted
 *   The child makes up each TOKEN, and so can pass over an answer that it had stopped waiting for.
 *
 * A language whose file has "interactive": true also gets these, between cells, on DRIVER_FD_CELLS:
 *     complete 0 CODE               CODE ends at the cursor. Send the event `answer LINES`: the end
 *                                   of CODE that is to be replaced, and then each replacement
 *     is_complete 0 CODE            send `answer STATUS`: complete, incomplete or invalid
 *     attended 0 EMPTY              the next cell has a client that can be asked for input
 *
 * Just before each SIGINT the child alone gets SIGURG, which does nothing unless it is handled.
 */
#pragma once

enum {
    DRIVER_FD_CELLS = 3,
    DRIVER_FD_EVENTS,
    DRIVER_FD_INTERRUPTS,
    DRIVER_FD_LINES,
    DRIVER_FD_COUNT
};
