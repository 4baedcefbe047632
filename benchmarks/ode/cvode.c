// Solves a batch with CVODE, one sample after another. with_cvode.py writes model.h.
#include <cvode/cvode.h>
#include <math.h>
#include <nvector/nvector_serial.h>

#include "model.h"

#if defined USE_KLU
#include <sunlinsol/sunlinsol_klu.h>
#define NEW_MATRIX(context) SUNSparseMatrix(SIZE, SIZE, ENTRIES, CSC_MAT, context)
#define NEW_SOLVER SUNLinSol_KLU
#elif defined USE_BAND
#include <sunlinsol/sunlinsol_band.h>
#define NEW_MATRIX(context) SUNBandMatrix(SIZE, BAND, BAND, context)
#define NEW_SOLVER SUNLinSol_Band
#define ELEMENT SM_ELEMENT_B
#else
#include <sunlinsol/sunlinsol_dense.h>
#define NEW_MATRIX(context) SUNDenseMatrix(SIZE, SIZE, context)
#define NEW_SOLVER SUNLinSol_Dense
#define ELEMENT SM_ELEMENT_D
#endif

static int right_side(double t, N_Vector y, N_Vector out, void *args) {
  slope(NV_DATA_S(y), args, NV_DATA_S(out));
  return 0;
}

static int jacobian(double t, N_Vector y, N_Vector f, SUNMatrix matrix, void *args, N_Vector spare1,
                    N_Vector spare2, N_Vector spare3) {
#ifdef USE_KLU
  entries(NV_DATA_S(y), args, SM_DATA_S(matrix));
  for (int k = 0; k < ENTRIES; k++) SM_INDEXVALS_S(matrix)[k] = ROWS[k];
  for (int j = 0; j <= SIZE; j++) SM_INDEXPTRS_S(matrix)[j] = STARTS[j];
#else
  double values[ENTRIES];
  entries(NV_DATA_S(y), args, values);
  for (int j = 0; j < SIZE; j++)
    for (int k = STARTS[j]; k < STARTS[j + 1]; k++) ELEMENT(matrix, ROWS[k], j) = values[k];
#endif
  return 0;
}

// Replaces each first state by the last. Returns whether any sample failed.
int solve(int count, double *states, double *args, double end, double rtol, double atol) {
  SUNContext context;
  SUNContext_Create(SUN_COMM_NULL, &context);
  N_Vector y = N_VMake_Serial(SIZE, states, context);
  N_VEnableFusedOps_Serial(y, SUNTRUE);
  SUNMatrix matrix = NEW_MATRIX(context);
  SUNLinearSolver solver = NEW_SOLVER(y, matrix, context);
  void *memory = CVodeCreate(CV_BDF, context);
  CVodeInit(memory, right_side, 0, y);
  CVodeSStolerances(memory, rtol, atol);
  CVodeSetLinearSolver(memory, solver, matrix);
  CVodeSetJacFn(memory, jacobian);
  CVodeSetMaxNumSteps(memory, 1000000);

  int failed = 0;
  for (int i = 0; i < count; i++) {
    double reached;
    NV_DATA_S(y) = states + i * SIZE;
    CVodeReInit(memory, 0, y);
    CVodeSetUserData(memory, args + i * ARGS);
    failed |= CVode(memory, end, y, &reached, CV_NORMAL) < 0;
  }

  CVodeFree(&memory);
  SUNLinSolFree(solver);
  SUNMatDestroy(matrix);
  N_VDestroy(y);
  SUNContext_Free(&context);
  return failed;
}
